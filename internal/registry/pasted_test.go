package registry

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
)

func TestWhatSurroundsAReferenceIsDropped(t *testing.T) {
	const clean = "registry.test/team/mac:26-B"
	for _, form := range []string{
		`"%s"`, "'%s'", "`%s`", "“%s”", "\u00a0%s\u200b\r\n", "\ufeff%s", "%s/", "docker://%s", "OCI://%s", "oras://%s", ` "docker://%s/" `,
	} {
		text := fmt.Sprintf(form, clean)
		if ref, err := ParseReference(text); ref.String() != clean {
			t.Errorf("%q reads as %s, %v", text, ref, err)
		}
		if host, err := ParseHost(text); host != "registry.test" {
			t.Errorf("%q has the host %q, %v", text, host, err)
		}
	}
}

func TestAPastedReferenceGetsAHint(t *testing.T) {
	sum := digest.FromString("").String()
	for text, meant := range map[string]string{
		"https://registry.test/team/mac:2":                                 "registry.test/team/mac:2",
		"HTTP://me:secret@registry.test:5000/mac:2/":                       "registry.test:5000/mac:2",
		"https://registry.test/mac@" + sum:                                 "registry.test/mac@" + sum,
		"https://registry.test/v2/team/mac/manifests/2":                    "registry.test/team/mac:2",
		"https://registry.test/v2/mac/manifests/" + sum:                    "registry.test/mac@" + sum,
		"https://ghcr.io/team/mac":                                         "ghcr.io/team/mac",
		"https://github.com/Team/repo/pkgs/container/repo%2Fmac/12?tag=26": "ghcr.io/team/repo/mac:26",
		"https://github.com/orgs/team/packages/container/package/mac":      "ghcr.io/team/mac",
		"https://hub.docker.com/r/team/mac/tags":                           "docker.io/team/mac",
		"https://hub.docker.com/layers/team/mac/26/images/sha256-12":       "docker.io/team/mac:26",
		"https://hub.docker.com/_/mac":                                     "docker.io/library/mac",
		"https://quay.io/repository/team/mac?tab=tags&tag=26":              "quay.io/team/mac:26",
		"docker pull registry.test/mac:2":                                  "registry.test/mac:2",
		"$ sudo podman pull --platform linux/amd64 'registry.test/Mac:2'":  "registry.test/mac:2",
		"oras pull -u me -p secret registry.test/mac:2":                    "registry.test/mac:2",
		"registry.test/Team/Mac:26-B":                                      "registry.test/team/mac:26-B",
		"registry.test/mac: 2":                                             "registry.test/mac:2",

		// These are more likely files than references.
		"https://example.test/disk.qcow2?key=secret":         "",
		"https://ghcr.io/v2/team/mac/blobs/" + sum:           "",
		"https://github.com/team/repo/releases/download/1/d": "",
		"My Disk.qcow2": "",
		"Disk.qcow2":    "",
	} {
		_, err := ParseReference(text)
		if fault.KindOf(err) != fault.Invalid {
			t.Errorf("%q gave %v", text, err)
			continue
		}
		_, hinted, _ := strings.Cut(err.Error(), "did you mean ")
		if strings.Trim(hinted, `"?`) != meant || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %q, want the hint %q and no secret", text, err, meant)
		}
		if meant == "" && IsWebPage(text) {
			t.Errorf("%q is taken for a web page", text)
		}
	}
}

func TestALoginGoesToNoWebSite(t *testing.T) {
	for text, meant := range map[string]string{
		"https://github.com/team/repo/pkgs/container/mac": "ghcr.io",
		"https://hub.docker.com/r/team/mac":               "docker.io",
		"docker login -u me -p secret registry.test":      "registry.test",
		"docker pull docker://registry.test/mac:2":        "registry.test",
	} {
		if host, err := ParseHost(text); err == nil || !strings.HasSuffix(err.Error(), fmt.Sprintf("did you mean %q?", meant)) {
			t.Errorf("%q gave %q, %v; want the hint %q", text, host, err, meant)
		}
	}
	if host, err := ParseHost("https://quay.io/repository/team/mac"); host != "quay.io" {
		t.Errorf("a page on the registry's own host gave %q, %v", host, err)
	}
}

func TestAQuotedURLIsCalledThat(t *testing.T) {
	if _, err := ParseReference(`"https://example.test/disk.qcow2"`); err == nil || !strings.Contains(err.Error(), "URL with quotes") {
		t.Errorf("got %v", err)
	}
}

package images

import (
	"os"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// verbsTaking returns a call of each verb that takes a reference. The host has the image "base" and the VM "mac".
func verbsTaking(ref, disk, saved string) [][]string {
	return [][]string{
		{"image", "pull", ref},
		{"image", "push", ref},
		{"image", "inspect", ref},
		{"image", "tag", ref, "new"},
		{"image", "tag", "base", ref},
		{"image", "import", disk, ref},
		{"image", "save", ref, saved},
		{"image", "rm", ref},
		{"vm", "commit", "mac", ref},
		{"vm", "export", "mac", ref},
		harness.Small("create", "new", ref),
		harness.Small("run", "new", ref),
	}
}

func TestEveryVerbGivesTheSameHint(t *testing.T) {
	t.Parallel()
	s := remote.New(t, remote.Options{})
	disk := harness.BlankDisk(t)
	// Were a web page's address fetched, the request would end at this proxy.
	h := harness.New(t).With("HTTPS_PROXY=" + s.URL)
	h.OK("image", "import", disk, "base")
	h.OK(harness.Small("create", "mac", "base")...)
	meant := `; did you mean "` + s.Ref("2") + `"?`
	for pasted, hint := range map[string]string{
		"http://" + s.Ref("2"):                            "a name has no http:// or https://" + meant,
		"docker pull " + s.Ref("2"):                       "a name comes without its command" + meant,
		s.Host + "/macOS/Disk:2":                          "a name is in lower case before the tag" + meant,
		"https://github.com/team/repo/pkgs/container/mac": `its web page; did you mean "ghcr.io/team/mac"?`,
		"   ": "the image name is empty or only spaces",
	} {
		for _, args := range verbsTaking(pasted, disk, t.TempDir()+"/saved.qcow2") {
			// Removing a missing name is no error.
			if got := h.Run(args...); !strings.Contains(got.Stderr, hint) || got.Code == 0 && args[1] != "rm" {
				t.Errorf("%q gave %d and %q, want %q", args, got.Code, got.Stderr, hint)
			}
		}
	}
	h.Says(2, `a name comes without its command; did you mean "`+s.Host+`"?`, "login", "docker pull "+s.Ref("2"))
	if images := stored(h); len(images) != 1 {
		t.Errorf("the images are %+v", images)
	}
}

func TestAnArtifactOfSeveralFiles(t *testing.T) {
	t.Parallel()
	s := remote.New(t, remote.Options{})
	h := harness.New(t)
	file := func(title, path string) v1.Descriptor {
		blob := s.Blob(v1.MediaTypeImageLayer, harness.Must[[]byte](t)(os.ReadFile(path)))
		blob.Annotations = map[string]string{v1.AnnotationTitle: title}
		return blob
	}
	system := remote.Qcow2(t, 1, size.MiB)
	s.Artifact("kvm", file("OpenCore.qcow2", remote.Qcow2(t, 2, 2*size.MiB)), file("mac_hdd_ng.img", system))
	h.Says(0, `holds 2 disks; taking "mac_hdd_ng.img"`, "image", "pull", `"oci://`+s.Ref("kvm")+`"`)
	wantDisk(h, s.Ref("kvm"), system)

	s.Artifact("raw", file("mac.img", remote.RawDisk(t, 3, size.MiB)))
	h.Says(2, `"mac.img" is not a qcow2 disk; if it is a disk in another form`, "image", "pull", s.Ref("raw"))
}

package image

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/recovery"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/vocab"
)

const (
	maxURL = 16 << 10
	// queryMark stands, with a hash, for a URL's query in its name.
	queryMark = "query-"
)

var digestPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sha256:([0-9a-f]{1,64})|([0-9a-f]{6,64}))$`)
})

// CheckName reports whether an image can be given this name.
func CheckName(ref string) error {
	_, err := newName(ref)
	return err
}

// CheckRemote reports whether an image can be pushed to this name.
func CheckRemote(ref string) error {
	_, err := remoteName(ref)
	return err
}

func newName(text string) (registry.Reference, error) {
	ref, err := registry.ParseReference(text)
	if err != nil {
		return ref, err
	}
	if ref.Digest != "" || ref.Host == "" && ref.Repository == "sha256" || len(digestPrefix(text)) == digest.SHA256.Size()*2 {
		return ref, fault.Invalid.Errorf("%q is a digest, which comes from an image's content; choose a name like tahoe:26", text)
	}
	return ref, nil
}

func remoteName(text string) (registry.Reference, error) {
	ref, err := newName(text)
	if err == nil && ref.Host == "" {
		err = fmt.Errorf("cannot push to %s: %w", ref, errNoRegistry(ref))
	}
	return ref, err
}

func errNoRegistry(ref registry.Reference) error {
	return fault.Invalid.Errorf("it names no registry, and there is no default one; use a name like registry.example.com/%s", ref)
}

// digestPrefix returns the hex digits of text if it can be the start of a digest.
func digestPrefix(text string) string {
	if m := digestPattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); m != nil {
		return m[1] + m[2]
	}
	return ""
}

// canonical returns the name under which text is stored.
func canonical(text string) (string, error) {
	if download.IsURL(text) && !registry.IsWebPage(text) {
		return urlName(text)
	}
	if name, ok := cutRecoveryName(text); ok {
		release, err := recovery.ParseRelease(name)
		return recoveryName(release), err
	}
	if digestPrefix(text) != "" {
		text = strings.ToLower(text)
	}
	ref, err := registry.ParseReference(text)
	return ref.String(), err
}

// withHint adds to an error what text probably meant, if it looks like a reference that was pasted wrongly.
func withHint(err error, text string) error {
	if hint := registry.Hint(text); hint != "" {
		return vocab.Errorf("%w (%s)", err, hint)
	}
	return err
}

// urlName leaves out a URL's login and query, which may be secret. A hash of the
// query keeps apart the URLs that differ only there.
func urlName(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || len(text) > maxURL {
		return "", fault.Invalid.Errorf("that is not a valid URL of at most %d KiB; write it like https://example.com/disk.qcow2", maxURL>>10)
	}
	name := url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path, RawPath: u.RawPath}
	if u.RawQuery != "" {
		name.Fragment = queryMark + digest.FromString(u.RawQuery).Encoded()[:16]
	} else if strings.HasPrefix(u.Fragment, queryMark) {
		name.Fragment = u.Fragment
	}
	return name.String(), nil
}

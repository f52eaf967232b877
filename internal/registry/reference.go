// Package registry speaks OCI on the wire: references, credentials, manifests and uploads.
// docs/formats.md specifies what it stores.
package registry

import (
	_ "crypto/sha256" // registers the algorithm with package digest
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
)

// MaxName is the length of the longest reference, in bytes.
const MaxName = 512

var hostPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9._-]*[a-z0-9])?|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$`)

// Reference is an image's name. It has either a tag or a digest.
type Reference struct {
	Host       string // "" for a name that belongs to no registry
	Repository string
	Tag        string
	Digest     digest.Digest
}

// ParseReference reads [HOST/]REPOSITORY[:TAG][@DIGEST] as Docker does, but knows no
// default registry. A missing tag is "latest", and a digest overrides a tag.
// It drops quotes and the like, and its error has the Hint.
func ParseReference(text string) (Reference, error) {
	if len(text) > MaxName {
		return Reference{}, errTooLong()
	}
	if IsBlank(text) {
		return Reference{}, fault.Invalid.Errorf("the image name is empty or only spaces; write it like tahoe:26")
	}
	ref, err := parseBare(bare(text))
	if errors.Is(err, errMalformed) {
		err = explainMalformed(text)
	}
	return ref, err
}

var errMalformed = errors.New("malformed reference")

// explainMalformed quotes no URL or command, since those may hold a secret.
func explainMalformed(text string) error {
	shown := strconv.Quote(text)
	if download.IsURL(bare(text)) || commandPattern.MatchString(bare(text)) {
		shown = "that"
	}
	if hint := Hint(text); hint != "" {
		return fault.Invalid.Errorf("%s is not an image name: %s", shown, hint)
	}
	if download.IsURL(bare(text)) && !download.IsURL(text) {
		return fault.Invalid.Errorf("that is a URL with quotes or invisible characters around it; leave those out")
	}
	return fault.Invalid.Errorf("%s is not an image name; write it like tahoe:26 or registry.example.com/team/tahoe:26, in lower case before the tag", shown)
}

func parseBare(path string) (Reference, error) {
	var ref Reference
	first, rest, nested := strings.Cut(path, "/")
	first = strings.ToLower(first)
	if nested && (strings.ContainsAny(first, ".:") || first == "localhost") {
		ref.Host = first
		path = rest
	}
	parsed, err := registry.ParseReference("localhost/" + path)
	if err != nil || ref.Host != "" && !hostPattern.MatchString(ref.Host) || strings.HasSuffix(path, ":") || strings.HasSuffix(path, "@") {
		return Reference{}, errMalformed
	}
	ref.Repository = parsed.Repository
	if ref.Digest, err = parsed.Digest(); err != nil {
		ref.Digest = ""
		ref.Tag = parsed.ReferenceOrDefault()
	}
	if len(ref.String()) > MaxName {
		return Reference{}, errTooLong()
	}
	return ref, nil
}

func errTooLong() error { return fault.Invalid.Errorf("an image name has at most %d bytes", MaxName) }

// String returns the canonical form.
func (r Reference) String() string {
	name := strings.TrimPrefix(r.Host+"/"+r.Repository, "/")
	if r.Digest != "" {
		return name + "@" + r.Digest.String()
	}
	return name + ":" + r.Tag
}

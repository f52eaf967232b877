// Package download fetches one large file over many connections, checks it while it
// arrives, and resumes it after any interruption. It knows nothing of OCI.
package download

import (
	"context"
	_ "crypto/sha256" // registers the algorithm with package digest
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/state"
)

// Limits on the connections of one transfer.
const (
	DefaultConnections = 8
	MaxConnections     = 64
)

// ErrNotNeeded is the answer when Options.Have says yes.
var ErrNotNeeded = errors.New("the file is here already")

// Options adjusts a download.
type Options struct {
	Digest      digest.Digest // SHA-256; optional for File
	Connections int           // 0 for DefaultConnections
	MaxSize     int64         // 0 for whatever fits on the disk
	Patience    time.Duration // of File; 0 for DefaultPatience
	Key         string        // names the staging folder, in place of Digest
	Label       string        // of the progress; by default "downloading NAME"
	Progress    progress.Func
	// Have reports whether the content is stored already. It is called once no one else is fetching
	// that content. A caller stores a file before it closes the Result, so two pulls share one download.
	Have func() bool
}

// Part is a stretch of a file that has its own URL.
type Part struct {
	URL    string
	Size   int64
	Digest digest.Digest
}

// Source is a file made of parts, one after the other.
type Source struct {
	Parts []Part
	// Do sends a request for a part's URL through the download's Client, adding credentials.
	Do func(*http.Request) (*http.Response, error)
	// CheckHead, if set, may refuse the file from its first bytes.
	CheckHead func(head []byte) error
}

// ends returns where each part ends in the file.
func (s Source) ends() (ends []int64) {
	var length int64
	for _, part := range s.Parts {
		length += part.Size
		ends = append(ends, length)
	}
	return ends
}

// Result is a finished and verified download. Rename or read Path, then call Close.
type Result struct {
	Path   string
	Digest digest.Digest
	Size   int64

	staging *staging
}

// Close removes what is left of the staging, and unlocks it. Later calls do nothing.
func (r *Result) Close() {
	if r.staging != nil {
		r.staging.clear()
	}
	r.CloseForRetry()
}

// CloseForRetry is Close for a caller that could not use the file yet: the next try need not fetch it again.
func (r *Result) CloseForRetry() {
	if r.staging != nil {
		r.staging.unlock()
		r.staging = nil
	}
}

// CheckConnections returns the number of connections that n stands for.
func CheckConnections(n int) (int, error) {
	if n == 0 {
		return DefaultConnections, nil
	}
	if n < 1 || n > MaxConnections {
		return 0, fault.Invalid.Errorf("the number of connections must be from 1 to %d, not %d", MaxConnections, n)
	}
	return n, nil
}

// ParseSHA256 reads a checksum as people paste it: in either case, with or without "sha256:",
// or as a line of sha256sum's output. It returns "" for "".
func ParseSHA256(text string) (digest.Digest, error) {
	if text == "" {
		return "", nil
	}
	var checksum string
	if fields := strings.Fields(strings.ToLower(text)); len(fields) > 0 {
		checksum = strings.TrimPrefix(fields[0], "sha256:")
	}
	d := digest.NewDigestFromEncoded(digest.SHA256, checksum)
	if d.Validate() != nil {
		return "", fault.Invalid.Errorf("%.80q is not a SHA-256 checksum, which has 64 hex digits", text)
	}
	return d, nil
}

// IsURL reports whether text is meant as an address for File.
func IsURL(text string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	return found && (scheme == "http" || scheme == "https")
}

// File downloads an HTTP or HTTPS URL, staged under dir.Partial(). Errors never quote its login or query.
func File(ctx context.Context, dir state.Dir, address string, opts Options) (*Result, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Invalid.Errorf("that is not a valid URL; write it like https://example.com/file")
	}
	client := NewClient(opts.Patience)
	defer client.Close()
	if u.Scheme == "https" && opts.Digest == "" {
		client.HTTP.CheckRedirect = refuseDowngrade
	}
	if opts.Label == "" {
		opts.Label = "downloading " + path.Base(u.Host+u.EscapedPath())
	}
	j := &job{client: client, opts: opts, fromURL: u.String(), source: Source{Do: client.HTTP.Do}}
	result, err := j.run(ctx, dir)
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotNeeded) {
		err = fmt.Errorf("cannot download %s://%s%s: %w", u.Scheme, u.Host, u.EscapedPath(), err)
	}
	return result, err
}

func refuseDowngrade(req *http.Request, via []*http.Request) error {
	if req.URL.Scheme != "https" {
		return errors.New("it redirects to plain HTTP, where anyone on the way could change it; give its SHA-256 to allow that")
	}
	return checkRedirect(req, via)
}

// Parts downloads a file whose size and digest are known, staged under dir.Partial().
func (c *Client) Parts(ctx context.Context, dir state.Dir, source Source, opts Options) (*Result, error) {
	j := &job{client: c, opts: opts, source: source}
	for _, part := range source.Parts {
		j.version.Size += part.Size
		if part.Size <= 0 || j.version.Size < 0 || j.version.Size == unknownSize {
			return nil, fault.Invalid.Errorf("a part has the impossible size %d", part.Size)
		}
	}
	if len(source.Parts) == 0 || opts.Digest == "" {
		return nil, fault.Invalid.Errorf("a download needs at least one part, and a digest")
	}
	return j.run(ctx, dir)
}

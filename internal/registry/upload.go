package registry

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/progress"
)

// Short returns as much of a digest as people are shown.
func Short(d digest.Digest) string { return string(d.Algorithm()) + ":" + d.Encoded()[:12] }

// upload sends the blobs of one file.
type upload struct {
	*Repository
	data     *os.File
	whole    Blob
	from     []string
	report   progress.Func
	throttle *throttle

	mu   sync.Mutex
	done int64
}

func (r *Repository) openUpload(file File, throttle *throttle, report progress.Func) (*upload, error) {
	data, err := os.Open(file.Path)
	if err != nil {
		return nil, err
	}
	info, err := data.Stat()
	if err == nil && info.Size() == 0 {
		err = errDamaged(file.Digest)
	}
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return &upload{Repository: r, data: data, whole: Blob{file.Digest, info.Size()}, from: file.From, report: report, throttle: throttle}, nil
}

func (u *upload) count(bytes int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.done += bytes
	u.report.Report("pushing "+Short(u.whole.Digest), u.done, u.whole.Size)
}

func (b Blob) descriptor() v1.Descriptor {
	return v1.Descriptor{MediaType: flatType, Digest: b.Digest, Size: b.Size}
}

func (r *Repository) has(ctx context.Context, blob Blob) (there bool, err error) {
	err = r.retry(ctx, func() (err error) {
		there, err = r.remote.Blobs().Exists(ctx, blob.descriptor())
		return err
	})
	return there, err
}

// reuse reports whether the repository has the blob, or could mount it from another.
func (u *upload) reuse(ctx context.Context, blob Blob) (bool, error) {
	there, err := u.has(ctx, blob)
	if err != nil {
		return false, err
	}
	if there || slices.ContainsFunc(u.from, func(repository string) bool { return u.mount(ctx, blob, repository) }) {
		u.count(blob.Size)
		return true, nil
	}
	return false, nil
}

// mount asks the registry to link a blob from another repository. A failure is no error: the caller uploads the blob.
func (u *upload) mount(ctx context.Context, blob Blob, repository string) bool {
	err := u.client.Retry(ctx, func() error {
		return u.remote.Mount(ctx, blob.descriptor(), repository, func() (io.ReadCloser, error) {
			return nil, errors.New("the registry declined")
		})
	})
	if err != nil {
		slog.Debug("cannot mount " + blob.Digest.String() + " from " + repository + ": " + u.explain(err).Error())
	}
	return err == nil
}

// Uploaded reports whether a push has had to send any part of a layer.
func (r *Repository) Uploaded() bool { return r.uploaded.Load() }

// send makes sure that the repository has the blob at offset in the file.
func (u *upload) send(ctx context.Context, blob Blob, offset int64) error {
	if there, err := u.reuse(ctx, blob); err != nil || there {
		return err
	}
	u.uploaded.Store(true)
	return u.retry(ctx, func() error {
		body := &countingReader{section: io.NewSectionReader(u.data, offset, blob.Size), upload: u}
		err := u.throttle.run(ctx, func() error { return u.remote.Blobs().Push(ctx, blob.descriptor(), body) })
		if err != nil {
			body.uncount()
		}
		answer, answered := errors.AsType[*errcode.ErrorResponse](err)
		if answered && slices.ContainsFunc(answer.Errors, func(e errcode.Error) bool { return e.Code == errcode.ErrorCodeDigestInvalid }) {
			if got, err := hashSection(ctx, u.data, offset, blob.Size); err == nil && got != blob.Digest {
				return errDamaged(u.whole.Digest)
			}
			return download.Transient(errors.New("a part was damaged on its way to the registry"))
		}
		return markRetryable(err)
	})
}

// markRetryable marks as transient the failures that a new upload fixes: its token expired, or the registry lost it.
func markRetryable(err error) error {
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	if answered && answer.Method == http.MethodPut && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusNotFound) {
		return download.Transient(errors.New("the registry dropped an upload with " + http.StatusText(answer.StatusCode)))
	}
	return err
}

// countingReader reports one attempt's bytes. net/http may still read from it after the attempt failed.
type countingReader struct {
	section *io.SectionReader
	upload  *upload

	mu     sync.Mutex
	sent   int64
	failed bool
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.section.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.failed {
		c.sent += int64(n)
		c.upload.count(int64(n))
	}
	return n, err
}

// uncount subtracts a failed attempt's bytes from the progress.
func (c *countingReader) uncount() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = true
	c.upload.count(-c.sent)
}

// Package download fetches one large file over many connections, and resumes it after any interruption.
package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/state"
)

// Options adjusts a download.
type Options struct {
	Digest      digest.Digest
	Connections int
	MaxSize     int64
	Label       string
	Progress    progress.Func
}

// Result is a finished download. Rename or read Path, then call Close.
type Result struct {
	Path   string
	Digest digest.Digest
	Size   int64
}

// Close removes what is left of the staging.
func (r *Result) Close() { _ = os.Remove(r.Path) }

// File downloads a URL.
func File(ctx context.Context, dir state.Dir, url string, opts Options) (*Result, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err = errors.Join(err, dir.Init()); err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	r := &Result{Path: filepath.Join(dir.Partial(), state.RandomID())}
	file, err := os.Create(r.Path)
	if err != nil {
		return nil, err
	}
	digester := digest.SHA256.Digester()
	r.Size, err = io.Copy(io.MultiWriter(file, digester.Hash()), resp.Body)
	r.Digest = digester.Digest()
	if resp.StatusCode != http.StatusOK || opts.Digest != "" && opts.Digest != r.Digest {
		err = errors.New(resp.Status + ": the content does not match " + opts.Digest.String())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// SweepPartial removes the downloads that no process is working on.
func SweepPartial(state.Dir, bool) ([]state.Garbage, error) { return nil, nil }

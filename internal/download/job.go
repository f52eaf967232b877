package download

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
)

// maxAttempts bounds how often a file is fetched because it was wrong or had changed.
const maxAttempts = 3

// job is one download, over all its attempts.
type job struct {
	client  *Client
	opts    Options
	fromURL string  // "" for a file in parts or chunks
	chunks  []Chunk // of a ChunkedFile
	source  Source
	version version
	staging *staging
}

func (j *job) report(done, total int64) {
	if total == unknownSize {
		total = 0
	}
	j.opts.Progress.Report(j.opts.Label, done, total)
}

func (j *job) run(ctx context.Context, dir state.Dir) (result *Result, err error) {
	if j.opts.Connections, err = CheckConnections(j.opts.Connections); err != nil {
		return nil, err
	}
	key, err := j.stagingKey()
	if err != nil {
		return nil, err
	}
	var othersTotal int64 // of another process's download that this one waited for
	j.staging, err = stage(ctx, dir, key, func(done, total int64) {
		othersTotal = total
		j.report(done, total)
	})
	if err != nil {
		return nil, err
	}
	if j.opts.Have != nil && j.opts.Have() {
		if othersTotal != 0 && othersTotal != unknownSize {
			j.report(othersTotal, othersTotal)
		}
		j.staging.unlock()
		return nil, ErrNotNeeded
	}
	result, err = j.fetchVerified(ctx)
	if err != nil {
		if _, unresumable := errors.AsType[unresumableError](err); unresumable {
			j.staging.clear()
		}
		j.staging.unlock()
		return nil, err
	}
	return result, nil
}

// stagingKey names the staging folder by the file's content if that is known, and else by its URL.
func (j *job) stagingKey() (string, error) {
	if j.opts.Key != "" {
		return j.opts.Key, nil
	}
	if d := j.opts.Digest; d != "" {
		if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
			return "", fault.Invalid.Errorf("%.80q is not a SHA-256 digest", d)
		}
		return "sha256-" + d.Encoded(), nil
	}
	if j.chunks != nil {
		return chunksKey(j.chunks), nil
	}
	return "url-" + digest.FromString(j.fromURL).Encoded(), nil
}

// fetchVerified fetches the file until it has the right digest, a few times at most.
func (j *job) fetchVerified(ctx context.Context) (*Result, error) {
	var have extents
	var wrong digest.Digest
	for attempt := 1; ; attempt++ {
		if err := j.measure(ctx); err != nil {
			return nil, err
		}
		if attempt == 1 && (j.opts.Digest != "" || j.chunks != nil || j.version.ETag != "" || j.version.Modified != "") {
			have = j.staging.resumable(j.version)
		}
		got, length, err := j.attempt(ctx, have)
		switch {
		case errors.Is(err, errChanged) && attempt < maxAttempts:
			event.Warnf(ctx, "the file changed on the server; starting afresh")
			have = nil
			continue
		case err != nil:
			return nil, err
		}
		found, err := j.verify(ctx, got)
		if err != nil {
			return nil, err
		}
		if found.mismatch == nil {
			j.report(length, length)
			return &Result{Path: j.staging.dataPath(), Digest: got, Size: length, staging: j.staging}, nil
		}
		have = found.intact
		// The same wrong bytes twice are what the server holds, not an accident on the way.
		if got == wrong || attempt == maxAttempts || have.size() == j.version.Size {
			return nil, unresumableError{found.mismatch}
		}
		wrong = got
		event.Warnf(ctx, "%v; fetching it again", found.mismatch)
	}
}

// measure learns the size of a URL's file, and checks any file's against the limit.
func (j *job) measure(ctx context.Context) error {
	if j.fromURL != "" {
		if err := j.probe(ctx); err != nil {
			return err
		}
		j.source.Parts = []Part{{URL: j.fromURL, Size: j.version.Size}}
	}
	if limit := j.opts.MaxSize; limit > 0 && j.version.Size != unknownSize && j.version.Size > limit {
		return errTooLarge(limit)
	}
	return nil
}

package download

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/wait"
)

const (
	bufferSize = 256 << 10
	// HeadSize is the most that Source.CheckHead is shown.
	HeadSize = 512
	// syncEvery keeps the disk busy from the start, so that the last sync has little to do.
	syncEvery = 16 * size.MiB
	// gateWait is how long the other connections wait for the first one's answer.
	gateWait = 2 * time.Second
)

// transfer is one attempt to fill the data file. Connections write pieces, while
// one goroutine hashes behind them, one syncs, and one keeps the journal.
type transfer struct {
	*job
	plan                *plan
	data, journalWriter *os.File
	boot                string
	resumed             bool
	synced              atomic.Pointer[extents]
	grew                wait.Signal              // wakes the hash
	signed              []atomic.Pointer[string] // where each part's URL last redirected to
	badRanges           atomic.Int32             // answers in a row that ignored or botched Range
}

// attempt fetches whatever is not in have, and returns the digest and size of the whole file.
func (j *job) attempt(ctx context.Context, have extents) (d digest.Digest, length int64, err error) {
	t := &transfer{
		job: j, boot: thisBoot(), resumed: have.prefix() > 0, grew: wait.NewSignal(),
		plan:   &plan{ends: j.source.ends(), connections: j.opts.Connections, done: have, free: have.missing(j.version.Size)},
		signed: make([]atomic.Pointer[string], len(j.source.Parts)),
	}
	t.synced.Store(&extents{})
	if t.data, t.journalWriter, err = j.staging.open(j.version, have); err != nil {
		return "", 0, err
	}
	defer func() { err = errors.Join(err, t.data.Close(), t.journalWriter.Close()) }()

	fetched := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.keepJournal(ctx, fetched) })
	group.Go(func() error { return t.keepSynced(ctx, fetched) })
	group.Go(func() (err error) {
		d, length, err = t.hash(ctx, fetched)
		return err
	})
	group.Go(func() error {
		err := t.fetchAll(ctx)
		if err == nil {
			close(fetched)
		}
		return err
	})
	err = group.Wait()
	journalErr := t.writeJournal() // also after a failure, so that the next download resumes from here
	if err == nil {
		err = journalErr
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("%w; make room and pull again, which continues from here", err)
	}
	return d, length, err
}

// fetchAll runs the connections, and falls back to one stream where Range does not work.
func (t *transfer) fetchAll(ctx context.Context) error {
	if t.version.Size != unknownSize {
		if err := t.fetchWith(ctx, t.opts.Connections); !errors.Is(err, ErrNoRanges) {
			return err
		}
	}
	t.plan.useSingleStream()
	return t.fetchWith(ctx, 1)
}

func (t *transfer) fetchWith(ctx context.Context, connections int) error {
	group, groupCtx := errgroup.WithContext(ctx)
	work, finished := context.WithCancel(groupCtx) // so that none sits out a back-off after the last byte
	defer finished()
	// The first answer shows whether Range works, and gets the token and the redirect for all.
	gate, open := context.WithTimeout(work, gateWait)
	defer open()
	for i := range connections {
		group.Go(func() error {
			if i > 0 {
				<-gate.Done()
			}
			c := &connection{transfer: t, answered: open}
			if err := c.run(work); err != nil && (work.Err() == nil || groupCtx.Err() != nil) {
				return err
			}
			finished()
			return nil
		})
	}
	return group.Wait()
}

// hash reads the file as far as it has no gap, resumed bytes included.
func (t *transfer) hash(ctx context.Context, fetched <-chan struct{}) (digest.Digest, int64, error) {
	digester := digest.SHA256.Digester()
	buffer := make([]byte, bufferSize)
	var hashed int64
	for last := false; ; {
		for ready := t.plan.written().prefix(); hashed < ready && (last || ready >= HeadSize); {
			chunk := buffer[:min(bufferSize, ready-hashed)]
			if _, err := t.data.ReadAt(chunk, hashed); err != nil {
				return "", 0, err
			}
			if err := t.checkHead(hashed, chunk); err != nil {
				return "", 0, err
			}
			_, _ = digester.Hash().Write(chunk)
			hashed += int64(len(chunk))
			if ctx.Err() != nil {
				return "", 0, context.Cause(ctx)
			}
		}
		if last {
			return digester.Digest(), hashed, nil
		}
		select {
		case <-t.grew:
		case <-fetched:
			last = true
		case <-ctx.Done():
			return "", 0, context.Cause(ctx)
		}
	}
}

// unresumableError is a failure after which the staged bytes are discarded.
type unresumableError struct{ error }

func (r unresumableError) Unwrap() error { return r.error }

// checkHead skips resumed bytes: if they are damaged, the digest will be wrong and they are fetched again.
func (t *transfer) checkHead(offset int64, chunk []byte) error {
	if offset > 0 || t.resumed || t.source.CheckHead == nil {
		return nil
	}
	if err := t.source.CheckHead(chunk[:min(len(chunk), HeadSize)]); err != nil {
		return unresumableError{err}
	}
	return nil
}

// everyTick calls step at once, and then regularly until the last byte has arrived.
func everyTick(ctx context.Context, fetched <-chan struct{}, step func() error) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := step(); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-fetched:
			return step()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (t *transfer) keepJournal(ctx context.Context, fetched <-chan struct{}) error {
	recorded := int64(-1)
	return everyTick(ctx, fetched, func() error {
		done := t.plan.written().size()
		if done == recorded {
			return nil
		}
		recorded = done
		err := t.writeJournal()
		t.report(done, t.version.Size)
		return err
	})
}

func (t *transfer) writeJournal() error {
	line, err := journal{Version: t.version, Boot: t.boot, Written: t.plan.written(), Synced: *t.synced.Load()}.encode()
	if err == nil {
		_, err = t.journalWriter.WriteAt(line, 0)
	}
	return err
}

func (t *transfer) keepSynced(ctx context.Context, fetched <-chan struct{}) error {
	return everyTick(ctx, fetched, func() error {
		written := t.plan.written()
		if written.size() < min(t.version.Size, t.synced.Load().size()+syncEvery) {
			return nil
		}
		if err := t.data.Sync(); err != nil {
			return unresumableError{err} // the kernel may have dropped what it could not write
		}
		t.synced.Store(&written)
		return nil
	})
}

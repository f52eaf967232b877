package download

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/wait"
)

const (
	// readerConnections fetch only what a reader waits for, so that it never queues behind the rest.
	readerConnections = 4
	// idlePoll is how often an idle connection looks for a request that lags.
	idlePoll = 100 * time.Millisecond
)

// role says what one connection of a Fill may fetch.
type role int

const (
	wantedOnly       role = iota
	restWhenQuiet         // what is wanted, what is preferred, and the rest unless that is held back
	restUnlessPaused      // the same, but the rest unless that is paused
	restOnly
)

// Manner is how Fill asks for bytes.
type Manner int

// The manners.
const (
	InRanges    Manner = iota // fails with ErrNoRanges if the server does not honour Range
	InOneStream               // in the file's order alone, since each jump would have to begin at the start of a part
)

// filling is one call of Fill.
type filling struct {
	*transfer
	file *OnDemand
	rate atomic.Int64 // of the latest request, in bytes a second
}

// Fill fetches from source whatever the file lacks. It returns only when ctx ends or the source fails, since a chunk
// may turn out wrong at any time until Verify has passed. It may then be called again, with any source.
func (f *OnDemand) Fill(ctx context.Context, client *Client, source Source, manner Manner) error {
	ends := source.ends()
	if len(ends) == 0 || ends[len(ends)-1] != f.index.Size {
		return fmt.Errorf("its parts do not add up to the %d bytes of its index", f.index.Size)
	}
	f.plan.useSource(ends, manner == InOneStream)
	fill := &filling{file: f, transfer: &transfer{
		job:  &job{client: client, source: source, version: version{Size: f.index.Size}, opts: Options{Digest: f.digest}},
		plan: f.plan, data: f.data, journalWriter: f.journalWriter, boot: thisBoot(),
		grew: wait.NewSignal(), signed: make([]atomic.Pointer[string], len(source.Parts)),
	}}
	fill.synced.Store(&extents{})
	select {
	case <-f.wrong: // the last source's
	default:
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return fill.keepJournal(ctx, nil) })
	group.Go(func() error { return fill.keepSynced(ctx, nil) })
	group.Go(func() error { return fill.wakeReaders(ctx) })
	group.Go(func() error { return f.checkPreferred(ctx) })
	for _, role := range roles(manner) {
		group.Go(func() error { return fill.connect(ctx, role) })
	}
	err := group.Wait()
	f.grew.Raise()
	return errors.Join(err, fill.saveProgress())
}

func roles(manner Manner) []role {
	if manner == InOneStream {
		return []role{restOnly}
	}
	all := []role{restUnlessPaused}
	for range DefaultConnections - 1 {
		all = append(all, restWhenQuiet)
	}
	for range readerConnections {
		all = append(all, wantedOnly)
	}
	return all
}

// wakeReaders passes on the news of arrived bytes, and fails if a reader finds that the source has other content.
func (f *filling) wakeReaders(ctx context.Context) error {
	for {
		select {
		case <-f.grew:
			f.file.grew.Raise()
		case err := <-f.file.wrong:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// connect fetches one piece after another.
func (f *filling) connect(ctx context.Context, role role) error {
	c := &connection{transfer: f.transfer, answered: func() {}, buffer: make([]byte, bufferSize)}
	for {
		if err := f.client.awaitRetryAfter(ctx); err != nil {
			return err
		}
		demanded := f.file.demanded.Next()
		p := f.next(ctx, role, c.rate, time.Now())
		if p == nil {
			select {
			case <-demanded:
			case <-time.After(idlePoll):
			case <-ctx.Done():
			}
			continue
		}
		if err := c.complete(ctx, p); err != nil {
			return err
		}
		if p.got > 0 {
			f.rate.Store(int64(c.rate))
		}
	}
}

// next returns the most urgent piece that a connection may fetch, or nil. That connection last ran at rate.
func (f *filling) next(ctx context.Context, role role, rate float64, now time.Time) *piece {
	var next *piece
	if role != restOnly {
		next = f.plan.nextWanted(ctx, float64(f.rate.Load()), now)
	}
	if next == nil && (role == restWhenQuiet || role == restUnlessPaused) {
		next = f.plan.nextEarly(ctx, now)
	}
	if next == nil && f.file.mayFetchRest(role, now) {
		next, _ = f.plan.next(ctx, rate, now)
	}
	return next
}

// saveProgress puts what has arrived, and the journal of it, on disk.
func (f *filling) saveProgress() error {
	written := f.plan.written()
	if err := f.data.Sync(); err != nil {
		return err
	}
	f.synced.Store(&written)
	if err := f.writeJournal(); err != nil {
		return err
	}
	return f.journalWriter.Sync()
}

package lazy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/wait"
)

const (
	progressPoll = 100 * time.Millisecond
	// maxRestarts is how many fetchers may die under one wait.
	maxRestarts = 10
)

// AwaitAll is Await for each of the layers that is still downloading.
func (s *Store) AwaitAll(ctx context.Context, keys Keys, report progress.Func) error {
	for _, key := range slices.Sorted(maps.Values(s.Partial(keys))) {
		if err := s.Await(ctx, key, Offer{}, report); err != nil {
			return err
		}
	}
	return nil
}

// Await returns once a download has ended. Its layer is then stored, if the caller keeps it.
func (s *Store) Await(ctx context.Context, key Key, offer Offer, report progress.Func) error {
	record, err := s.readRecord(key)
	if !s.Has(key) {
		return nil
	}
	if err != nil {
		return err
	}
	name := registry.Short(record.Name.Digest())
	show := func(done int64) { report.Report("pulling "+name, done, record.Size) }
	conn, err := s.follow(ctx, key, offer, show, func(status Status) bool { return status.Finished })
	switch {
	case err == nil:
		conn.Close()
	case ctx.Err() != nil:
		return err
	case !errors.Is(err, ErrEnded):
		return fmt.Errorf("the layer %s cannot be downloaded: %w", name, err)
	}
	show(record.Size)
	return nil
}

// follow connects to a fetcher, and returns once its status is as wanted. It replaces a fetcher that dies.
// It gives up where a pull would: at a refusal, or after a long time without progress.
func (s *Store) follow(ctx context.Context, key Key, offer Offer, show func(done int64), isWanted func(Status) bool) (*Conn, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() { stop(s.watchProgress(ctx, key, show)) })
	for range maxRestarts {
		conn, err := s.Connect(ctx, key, offer)
		if err != nil {
			return nil, err
		}
		offer.Origins = conn.Origins
		reached, err := conn.await(ctx, isWanted)
		if reached {
			return conn, nil
		}
		conn.Close()
		if err != nil {
			return nil, err
		}
		if failure := s.Failure(key); failure != "" {
			return nil, errors.New(failure)
		}
	}
	return nil, s.whyNoFetcher(key)
}

// await reports whether the status has become as wanted. With no error, false means that the fetcher has ended.
func (c *Conn) await(ctx context.Context, isWanted func(Status) bool) (reached bool, err error) {
	var reported string
	for !isWanted(c.Status) {
		switch status := c.Status; {
		case status.Failure != "":
			return false, errors.New(status.Failure)
		case status.Refused:
			return false, errors.New(status.Problem)
		case status.Problem != "" && status.Problem != reported:
			reported = status.Problem
			event.Retryf(ctx, "%s", status.Problem)
		}
		if c.Next(ctx) != nil {
			return false, context.Cause(ctx)
		}
	}
	return true, nil
}

// watchProgress returns when ctx ends, or with an error when nothing has arrived for too long.
func (s *Store) watchProgress(ctx context.Context, key Key, show func(done int64)) error {
	// What is left to do after the last byte depends on this host alone: it may hash the whole layer.
	const checkPatience = time.Hour
	record, _ := s.readRecord(key) // the fetcher reports a damaged one
	var done int64
	for advanced := time.Now(); ; {
		if arrived := download.Arrived(s.dir, string(key)); arrived > 0 && arrived != done {
			done = arrived
			advanced = time.Now()
			show(done)
		}
		patience := download.DefaultPatience
		if done == record.Size {
			patience = checkPatience
		}
		if time.Since(advanced) > patience {
			return fmt.Errorf("%w after %s without progress: %s", download.ErrGaveUp, patience, s.progressOf(key).Problem)
		}
		if err := wait.Sleep(ctx, progressPoll); err != nil {
			return err
		}
	}
}

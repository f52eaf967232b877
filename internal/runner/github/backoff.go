package github

import (
	"context"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

const (
	firstDelay = time.Second
	maxDelay   = time.Minute
)

// backoff doubles the delay after each failure in a row.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, firstDelay), maxDelay)
	return b.last
}

// retry repeats a request to GitHub until it works or ctx ends. what completes "cannot".
func (s *service) retry(ctx context.Context, what string, request func() error) error {
	var delays backoff
	for {
		err := request()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		delay := delays.next()
		event.Retryf(ctx, "cannot %s, and will try again in %s: %s", what, delay, s.describe(err))
		if err := wait.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// Package wait has the waits that end with a context.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx has ended by then, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error { return Signal(nil).Await(ctx, d) }

// Signal wakes one waiter. Signals that nobody has taken yet count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await is Sleep that the signal cuts short.
func (s Signal) Await(ctx context.Context, limit time.Duration) error {
	if limit > 0 {
		select {
		case <-ctx.Done():
		case <-s:
		case <-time.After(limit):
		}
	}
	return context.Cause(ctx)
}

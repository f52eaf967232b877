package node

import (
	"context"
	"time"
)

// signal wakes one waiter. Signals that nobody has taken yet count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await waits for the signal, for at most limit, and reports whether ctx still lasts. A nil signal never comes.
func (s signal) await(ctx context.Context, limit time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(limit):
	}
	return ctx.Err() == nil
}

// sleep waits for d, and reports whether ctx still lasts.
func sleep(ctx context.Context, d time.Duration) bool { return signal(nil).await(ctx, d) }

// maxBackOff is the kubelet's.
const maxBackOff = 5 * time.Minute

// backOff is the pause after so many earlier failures: first, and twice as long each time.
func backOff(first time.Duration, earlier int) time.Duration {
	return min(first<<min(earlier, 16), maxBackOff)
}

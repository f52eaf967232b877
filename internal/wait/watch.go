package wait

import (
	"context"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

const (
	lookInterval = time.Second
	// noticeAfter is when a wait for a process that runs is announced. One for a stopped process is announced at once.
	noticeAfter = 5 * time.Second
	// stoppedLimit ends a wait for a stopped process, which no patience will help.
	stoppedLimit = 10 * time.Second
)

// Obstacle is what a wait is waiting for.
type Obstacle struct {
	What    string // follows "waiting for"
	Stopped bool   // it is a process that a signal has stopped
}

type patientKey struct{}

// Patient returns a context whose waits Watch leaves alone. It is for a background process
// that no caller waits for, and whose own context bounds it.
func Patient(ctx context.Context) context.Context { return context.WithValue(ctx, patientKey{}, true) }

// Impatient undoes Patient, for a wait that a caller may be waiting for after all.
func Impatient(ctx context.Context) context.Context { return context.WithValue(ctx, patientKey{}, nil) }

// Watch bounds a wait for another process. If the wait is long, it sends a notice that names what look finds.
// The context ends with a timeout that names it too: after limit, or much sooner if that process is stopped.
// A short wait never calls look.
func Watch(ctx context.Context, limit time.Duration, look func() Obstacle) (watched context.Context, stop func()) {
	if ctx.Value(patientKey{}) != nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		cancel(watch(ctx, limit, look))
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}

func watch(ctx context.Context, limit time.Duration, look func() Obstacle) error {
	var announced Obstacle
	// Time is counted in looks, so it stands still while this process is itself stopped.
	var waited, stopped time.Duration
	for Sleep(ctx, lookInterval) == nil {
		obstacle := look()
		waited += lookInterval
		stopped += lookInterval
		if !obstacle.Stopped {
			stopped = 0
		}
		if waited >= limit || stopped >= stoppedLimit {
			return fault.Timeout.Errorf("gave up after %s of waiting for %s", waited, obstacle.What)
		}
		if obstacle != announced && (obstacle.Stopped || waited >= noticeAfter) {
			event.Noticef(ctx, "waiting for %s", obstacle.What)
			announced = obstacle
		}
	}
	return nil
}

package bootwatch

import (
	"context"
	"errors"

	"cocoon-macos/internal/wait"
)

// ErrResetDuringResume says that a resumed guest has lost its RAM, and is booting.
var ErrResetDuringResume = errors.New("the guest reset during its resume, and so lost what was in its RAM")

// DuringResume runs step, which waits for a guest that has just resumed. If the guest resets before
// the step has ended, it cuts the step short and fails. The event log must have begun with that resume.
func DuringResume(ctx context.Context, eventLog string, step func(context.Context) error) error {
	wasReset := func() bool { return len(readResets(eventLog)) > 0 }
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for wait.Sleep(watched, pollInterval) == nil {
			if wasReset() {
				cancel(ErrResetDuringResume)
			}
		}
	}()
	err := step(watched)
	if ctx.Err() == nil && wasReset() {
		return ErrResetDuringResume
	}
	return err
}

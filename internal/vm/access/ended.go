package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// exitRecordTimeout is how long a supervisor gets to record why its VM has ended.
const exitRecordTimeout = 2 * time.Second

// ErrEnded marks the error that says why a VM has ended under a command, a copy or a session.
var ErrEnded = errors.New("ended")

// UntilEnded returns a context that ends when this run of a VM does, in every network mode.
// Its cause is then an ErrEnded that says why.
func UntilEnded(ctx context.Context, s *store.Store, name string) (context.Context, context.CancelFunc, error) {
	run, err := requireRunning(ctx, s, name)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		if ended := awaitEnd(s, name, run)(ctx); ended != nil {
			cancel(ended)
		}
	}()
	return ctx, func() { cancel(nil) }, nil
}

func awaitEnd(s *store.Store, name string, run supervisor.Run) guest.AwaitEnd {
	return func(ctx context.Context) error {
		if run.QEMU.Wait(ctx) != nil {
			return nil
		}
		return fmt.Errorf("vm %q %w (%s)", name, ErrEnded, whyEnded(ctx, s, name, run))
	}
}

// whyEnded describes the end of a run whose QEMU is gone.
func whyEnded(ctx context.Context, s *store.Store, name string, run supervisor.Run) string {
	ctx = context.WithoutCancel(ctx)
	recording, cancel := context.WithTimeout(ctx, exitRecordTimeout)
	defer cancel()
	_ = run.Supervisor.Wait(recording) // a late one only leaves the reason unknown
	vm, err := status.Inspect(ctx, s, name)
	switch {
	case err != nil:
		return "it was removed"
	case vm.State == spec.Running && vm.PID != run.QEMU.PID:
		return "it was started anew"
	case vm.LastExit == nil:
		return "its QEMU exited"
	}
	return vm.LastExit.String()
}

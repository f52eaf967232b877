package runner

import (
	"context"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

// flushTimeout keeps a guest that hangs from holding its place on the host.
const flushTimeout = 2 * time.Minute

// FlushMounts brings a job's last writes to the host, before its VM is removed. The job is over, so a failure is a warning.
func FlushMounts(ctx context.Context, e *engine.Engine, name string) {
	err := wait.Within(ctx, flushTimeout, "the guest did not write its mounts out", func(ctx context.Context) error {
		return e.FlushMounts(ctx, name)
	})
	if err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "vm %q: %v", name, err)
	}
}

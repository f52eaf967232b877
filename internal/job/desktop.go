package job

import (
	"cmp"
	"context"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

// awaitDesktop waits for the desktop if the command needs it, since SSH answers before an automatic login has ended.
func (job Job) awaitDesktop(ctx context.Context, client *guest.Client) error {
	if !job.Command.Desktop {
		return nil
	}
	timeout := cmp.Or(job.Start.WaitTimeout, spec.DefaultWaitTimeout)
	return wait.Within(ctx, timeout, "the job's VM showed no desktop", client.AwaitDesktop)
}

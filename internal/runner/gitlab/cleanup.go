package gitlab

import (
	"context"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/wait"
)

// Cleanup removes the job's VM, also after a cancellation. A missing one is no error.
func Cleanup(ctx context.Context, e *engine.Engine, job Job) error {
	runner.FlushMounts(ctx, e, job.VMName())
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if vm, err := e.Inspect(ctx, job.VMName()); err == nil {
		e.ResumeJob(vm.VMID).End(job.failure())
	}
	return e.Remove(ctx, job.VMName(), true)
}

// removeExpired removes the VMs of jobs that are past their time and have lost their watcher, as in a reboot of the host.
// It goes by the time alone, since another gitlab-runner's files and processes may be hidden from this one.
func removeExpired(ctx context.Context, e *engine.Engine) {
	vms, err := e.List(ctx)
	if err != nil {
		event.Warnf(ctx, "cannot look for the VMs of abandoned jobs: %v", err)
	}
	for _, vm := range vms {
		expires, ours := expiryOf(vm.Keeper)
		if !ours || time.Now().Before(expires) {
			continue
		}
		if err := e.RemoveInstance(ctx, vm.Name, vm.VMID); err != nil {
			event.Warnf(ctx, "cannot remove vm %q, of an abandoned job: %v", vm.Name, err)
		}
	}
}

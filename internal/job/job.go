// Package job runs one command in a VM of its own, with the files that it needs and makes.
package job

import (
	"context"
	"errors"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Job is one command in a VM of its own.
type Job struct {
	VM      provision.Request
	Start   spec.Start
	Command access.ExecOptions // its timeout counts the command alone, not the boot or the copies
	Files   Files
}

// Run boots a VM, copies in, runs the command, copies out and removes the VM. It returns the command's exit code.
// It copies out after a command that failed or timed out too, but not once ctx has ended.
// The job waits its turn if the host is full, and is in the host's list of jobs.
func Run(ctx context.Context, s *store.Store, job Job) (code int, err error) {
	if err := job.Command.Check(); err != nil {
		return 0, err
	}
	if err := job.Files.check(ctx); err != nil {
		return 0, err
	}
	entry := joblist.Begin(s, job.description())
	defer func() { listOutcome(ctx, entry, code, err) }()
	job.Start.Queue = true
	vm, err := provision.RunTemporary(entry.Observing(ctx), s, job.VM, job.Start)
	if err != nil {
		return 0, err
	}
	entry.Running(vm.Started.Name, vm.Started.VMID)
	defer func() {
		outputClosed := errors.Is(err, syscall.EPIPE) // the caller has left, as by a cancellation
		vm.End(ctx, (err != nil || code != 0) && !outputClosed)
	}()
	// These use the login that the start made, since a second one would be much of a warm job's time.
	if err := job.Files.copyIn(ctx, vm.Client); err != nil {
		return 0, err
	}
	if err := job.awaitDesktop(ctx, vm.Client); err != nil {
		return 0, err
	}
	bounded, cancel := job.Command.WithTimeout(ctx)
	defer cancel()
	code, err = vm.Client.Exec(bounded, spec.WithCommandDefaults(job.Command.Command, vm.Started.DefaultEnv, vm.Started.DefaultWorkdir))

	failures := job.Files.copyOut(ctx, s, vm.Started.Name)
	if failure := flushMounts(ctx, s, vm, err); failure != nil {
		failures = append(failures, failure)
	}
	for _, failure := range failures {
		if err == nil && code == 0 {
			err = failure
		} else { // a failed build often lacks its outputs, and its own code says more
			event.Warnf(ctx, "%v", failure)
		}
	}
	if (err != nil || code != 0) && ctx.Err() == nil {
		ReportRefusals(ctx, s, vm.Started.Name)
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	return code, err
}

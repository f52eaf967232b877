// Package job runs one command in a VM of its own, with the files that it needs and makes.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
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
	CopyIn  []guest.Copy
	CopyOut []guest.Copy
}

// Run boots a VM, copies in, runs the command, copies out and removes the VM. It returns the command's exit code.
// It copies out after a command that failed or timed out too, but not once ctx has ended.
func Run(ctx context.Context, s *store.Store, job Job) (code int, err error) {
	if err := job.Command.Check(); err != nil {
		return 0, err
	}
	for _, files := range job.CopyIn {
		if _, err := guest.StatSource(ctx, files.From); err != nil {
			return 0, err
		}
	}
	vm, err := provision.RunTemporary(ctx, s, job.VM, job.Start)
	if err != nil {
		return 0, err
	}
	defer func() {
		outputClosed := errors.Is(err, syscall.EPIPE) // the caller has left, as by a cancellation
		vm.End(ctx, (err != nil || code != 0) && !outputClosed)
	}()
	// These use the login that the start made, since a second one would be much of a warm job's time.
	for _, files := range job.CopyIn {
		if err := vm.Client.Upload(ctx, exactCopy(ctx, files)); err != nil {
			return 0, fmt.Errorf("cannot copy in %s: %w", files.From, err)
		}
	}
	bounded, cancel := job.Command.WithTimeout(ctx)
	defer cancel()
	code, err = vm.Client.Exec(bounded, job.Command.Command)

	for _, failure := range copyOut(ctx, s, vm.Started.Name, job.CopyOut) {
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

// exactCopy returns a copy whose destination is the path given, and that reports its progress.
func exactCopy(ctx context.Context, files guest.Copy) guest.Copy {
	files.Exact = true
	files.Progress = event.Reporter(ctx)
	return files
}

func copyOut(ctx context.Context, s *store.Store, name string, copies []guest.Copy) (failures []error) {
	// Inner destinations go first, or they could lead through a link that an outer copy brought.
	depth := func(files guest.Copy) int {
		absolute, _ := filepath.Abs(files.To) // without a current folder, the copy says so
		return len(absolute)
	}
	innerFirst := func(a, b guest.Copy) int { return cmp.Compare(depth(b), depth(a)) }
	for _, files := range slices.SortedStableFunc(slices.Values(copies), innerFirst) {
		// Each has a login of its own, since the command may have broken the last one.
		err := access.WithGuest(ctx, s, name, guest.Login{}, func(client *guest.Client) error { return client.Download(ctx, exactCopy(ctx, files)) })
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot copy out %s: %w", files.From, err))
		}
	}
	return failures
}

package vm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/process"
)

// Job is one command in a VM of its own, with the files that it needs and makes.
type Job struct {
	ExecOptions // its timeout counts the command alone, not the boot or the copies
	CopyIn      []guest.Copy
	CopyOut     []guest.Copy
}

// RunJob boots a VM, copies in, runs the command, copies out and removes the VM.
// It copies out after a command that failed or timed out too, but not once ctx has ended.
func (m *Manager) RunJob(ctx context.Context, o CreateOptions, start StartOptions, job Job) (code int, err error) {
	if err := job.check(); err != nil {
		return 0, err
	}
	for _, files := range job.CopyIn {
		if _, err := guest.SurveyHost(ctx, files.From); err != nil {
			return 0, err
		}
	}
	start.Wait = true
	self, err := process.Identify(os.Getpid())
	if err != nil {
		return 0, err
	}
	vm, err := m.runFor(ctx, self, o, start)
	if err != nil {
		return 0, err
	}
	defer m.discard(ctx, vm)
	// A second login would be much of a warm job's time.
	for _, files := range job.CopyIn {
		files.Exact = true
		if err := vm.login.Upload(ctx, files); err != nil {
			return 0, fmt.Errorf("cannot copy in %s: %w", files.From, err)
		}
	}
	bounded, cancel := job.bound(ctx)
	defer cancel()
	code, err = vm.login.Exec(bounded, job.Command)
	for _, failure := range m.copyOut(ctx, vm.Name, job.CopyOut) {
		if err == nil && code == 0 {
			err = failure
		} else { // a failed build often lacks its outputs, and its own code says more
			slog.Warn(failure.Error())
		}
	}
	return code, cmp.Or(err, context.Cause(ctx))
}

func (m *Manager) copyOut(ctx context.Context, name string, copies []guest.Copy) (failures []error) {
	// Inner destinations go first, or they could lead through a link that an outer copy brought.
	depth := func(files guest.Copy) int {
		absolute, _ := filepath.Abs(files.To) // without a current folder, the copy says so
		return len(absolute)
	}
	innerFirst := func(a, b guest.Copy) int { return cmp.Compare(depth(b), depth(a)) }
	for _, files := range slices.SortedStableFunc(slices.Values(copies), innerFirst) {
		files.Exact = true
		// With a login of its own, since the command may have broken the last one.
		err := m.InGuest(ctx, name, guest.Login{}, func(client *guest.Client) error { return client.Download(ctx, files) })
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot copy out %s: %w", files.From, err))
		}
	}
	return failures
}

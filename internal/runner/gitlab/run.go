package gitlab

import (
	"context"
	"fmt"
	"io"
	"os"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

// Script is one part of a job, such as get_sources or build_script.
type Script struct {
	Path           string // on the host
	Stage          Stage
	Stdout, Stderr io.Writer
}

// Run runs a script in the job's VM, and returns its exit code.
func Run(ctx context.Context, e *engine.Engine, job Job, script Script) (int, error) {
	vm, err := e.Inspect(ctx, job.VMName())
	if err != nil {
		return 0, fmt.Errorf("the job's VM is gone, or was never prepared: %w", err)
	}
	decides := script.Stage.decidesJob()
	if decides {
		job.noteOutcome(unfinished)
	}
	code, err := execute(ctx, e, vm, script)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err != nil || code != 0 {
		e.ReportRefusals(ctx, vm.Name)
	}
	switch {
	case decides && err != nil:
		job.noteOutcome(broken)
	case decides && (code != 0 || script.Stage.mayBeLast()):
		job.noteOutcome(exited)
		entry := e.ResumeJob(vm.VMID)
		entry.SetExitCode(code)
		entry.Detach()
	}
	return code, err
}

// execute sends the script on standard input, since it holds the job's secrets.
// gitlab-runner gives the commands in it an input of their own, so they do not consume the rest.
func execute(ctx context.Context, e *engine.Engine, vm spec.Status, script Script) (int, error) {
	if vm.State == spec.Stopped {
		return 0, fmt.Errorf("the job's vm %q has ended, so %s cannot run", vm.Name, script.Stage)
	}
	text, err := os.Open(script.Path)
	if err != nil {
		return 0, fmt.Errorf("cannot read the script: %w", err)
	}
	defer text.Close()
	command := guest.Command{Args: []string{"bash"}, Stdin: text, Stdout: script.Stdout, Stderr: script.Stderr}
	return e.Exec(ctx, vm.Name, access.ExecOptions{Command: command})
}

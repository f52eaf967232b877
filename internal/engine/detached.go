package engine

import (
	"context"
	"io"

	"cocoon-macos/internal/job"
	"cocoon-macos/internal/process"
)

// Detach starts a command that outlives this process. It calls record before the command can run, and runs nothing if that fails.
func (e *Engine) Detach(command job.Detached, record func(runner process.ID) error) error {
	return job.Detach(e.store, command, record)
}

// FollowCommand is the work of job.RunnerCommand, whose standard input is input.
func (e *Engine) FollowCommand(ctx context.Context, name string, input io.Reader) error {
	return job.Follow(ctx, e.store, name, input)
}

package job

import (
	"context"
	"path"
	"strings"

	"cocoon-macos/internal/job/joblist"
)

// description leaves out the command's arguments and variables, which may hold secrets.
func (job Job) description() joblist.Description {
	about := joblist.Description{Kind: joblist.Command, Source: job.VM.Image}
	if job.VM.Clone != nil {
		about.Source = job.VM.Clone.VM
	}
	// People also give a whole line, or an assignment, where the program belongs.
	if words := strings.Fields(strings.Join(job.Command.Args, " ")); len(words) > 0 {
		program, _, _ := strings.Cut(words[0], "=")
		about.Title = path.Base(program)
	}
	return about
}

// listOutcome ends a job's entry with what Run returns.
func listOutcome(ctx context.Context, entry *joblist.Entry, code int, err error) {
	if err == nil {
		entry.SetExitCode(code)
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err() // whatever broke, it broke for this
	}
	entry.End(err)
}

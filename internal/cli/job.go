package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

const jobHelp = "With --rm and a command after --, it runs one job: boot, copy in, run, copy out, remove the VM.\n" +
	"The output and the exit code are then the command's, as for `vm exec`."

// jobFlags turn `run` or `clone` into one job in a throw-away VM.
type jobFlags struct {
	execFlags
	remove        bool
	keepOnFailure bool
	files         jobFileFlags
	command       []string // what follows --
}

// add also makes the command's own check of its arguments apply to those before --.
func (f *jobFlags) add(cmd *cobra.Command) {
	needRemove := newFlagSet()
	f.files.add(needRemove)
	needRemove.BoolVar(&f.keepOnFailure, "keep-on-failure", false, "if the job fails, leave its VM running as an ordinary one")
	f.execFlags.add(needRemove)
	addGroup(cmd.Flags(), groupJob, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.remove, "rm", false, "run the command after -- and remove the VM; the other job flags need this")
		flags.AddFlagSet(needRemove)
	})
	cmd.Use += " [--rm -- CMD...]"
	cmd.Long += "\n\n" + jobHelp

	checkOwnArguments := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		if f.remove && dash >= 0 {
			f.command = args[dash:]
		}
		jobFlag := anyGiven(needRemove)
		switch {
		case f.remove && len(f.command) == 0:
			return errors.New("--rm runs one job, and needs a command after --")
		case !f.remove && dash > 0:
			return errors.New("a command after -- needs --rm; to keep the VM, use `vm exec`")
		case !f.remove && jobFlag != "":
			return fmt.Errorf("--%s belongs to a job, which needs --rm and a command after --", jobFlag)
		}
		return checkOwnArguments(cmd, f.before(args))
	}
}

// anyGiven returns the name of one of the flags that was typed, or "".
func anyGiven(flags *pflag.FlagSet) (name string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = flag.Name
		}
	})
	return name
}

// before returns the arguments that are not the job's command.
func (f *jobFlags) before(args []string) []string { return args[:len(args)-len(f.command)] }

func (a *app) runJob(ctx context.Context, e *engine.Engine, request provision.Request, start spec.Start, f jobFlags) error {
	files, err := f.files.parse()
	if err != nil {
		return err
	}
	request.KeepOnFailure = f.keepOnFailure
	return a.inGuest(ctx, f.execFlags, f.command, func(command access.ExecOptions) (int, error) {
		return e.RunJob(ctx, job.Job{VM: request, Start: start, Command: command, Files: files})
	})
}

package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/runner/gitlab"
	"cocoon-macos/internal/vm/spec"
)

const gitlabHelp = `Be gitlab-runner's custom executor, with a fresh VM for each job. In its config.toml:

  [[runners]]
    executor = "custom"
    [runners.custom]
      config_exec = "cocoon-macos"
      config_args = ["runner", "gitlab", "config"]
      prepare_exec = "cocoon-macos"
      prepare_args = ["runner", "gitlab", "prepare", "--allow-image", "xcode:*"]
      run_exec = "cocoon-macos"
      run_args = ["runner", "gitlab", "run"]
      cleanup_exec = "cocoon-macos"
      cleanup_args = ["runner", "gitlab", "cleanup"]

Only prepare takes the flags of images and VMs. Give --state-dir to config, which hands it on.`

func (a *app) gitlabCommand() *cobra.Command {
	cmd := group("gitlab", "Be gitlab-runner's custom executor", a.gitlabWatchCommand())
	cmd.Long = gitlabHelp
	addSection(cmd, "Stages", a.gitlabConfigCommand(), a.gitlabPrepareCommand(), a.gitlabRunCommand(), a.gitlabCleanupCommand())
	return cmd
}

func (a *app) gitlabConfigCommand() *cobra.Command {
	var buildsDir string
	cmd := &cobra.Command{Use: "config", Short: "Tell gitlab-runner where a job builds", Args: takes(0, 0)}
	cmd.Flags().StringVar(&buildsDir, "builds-dir", gitlab.DefaultBuildsDir, "check projects out under `DIR` in the guest")
	cmd.RunE = func(*cobra.Command, []string) error {
		a.parsed = true
		config, err := gitlab.NewConfig(version, buildsDir, a.stateDir)
		if err != nil {
			return err
		}
		return printJSON(a, config)
	}
	return a.withGitLabCodes(cmd)
}

func (a *app) gitlabPrepareCommand() *cobra.Command {
	var (
		vm            runnerFlags
		allowed, warm []string
		warmImages    []string
		fallback      string
		options       gitlab.Options
	)
	cmd := &cobra.Command{Use: "prepare", Short: "Start a GitLab job's VM, once the host has a place for it", Args: takes(0, 0)}
	flags := cmd.Flags()
	flags.StringSliceVar(&allowed, "allow-image", nil, "let a job name the images that match `PATTERN`, in which * stays between slashes and ** does not (repeatable)")
	flags.StringSliceVar(&warm, "warm", nil, "let a job name the suspended `VM` as its image, and get a warm clone (repeatable)")
	flags.StringSliceVar(&warmImages, "warm-image", nil, "let a job name `IMAGE`, which you trust, and resume its RAM (repeatable)")
	flags.StringVar(&fallback, "default-image", "", "the `IMAGE`, or the VM given to --warm, for a job that names none")
	vm.add(flags)
	addGroup(flags, groupWait, func(flags *pflag.FlagSet) {
		timeoutFlag(flags, &options.QueueTimeout, "queue-timeout", spec.DefaultQueueTimeout, "how long to wait for a place on the host")
	})
	cmd.RunE = a.gitlabStage(func(ctx context.Context, e *engine.Engine, call gitlabCall) (err error) {
		options.Sources, err = gitlab.ParseSources(allowed, warm, warmImages, fallback)
		if err != nil {
			return err
		}
		options.Template, err = vm.template(ctx)
		if err != nil {
			return err
		}
		options.WatchArgs = []string{"runner", "gitlab", gitlab.WatchCommand, "--state-dir", e.StateDir()}
		return gitlab.Prepare(ctx, e, call.job, options)
	})
	return a.withGitLabCodes(cmd)
}

func (a *app) gitlabRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run SCRIPT STAGE", Short: "Run one of a GitLab job's scripts in its VM", Args: takes(2, 2)}
	cmd.RunE = a.gitlabStage(func(ctx context.Context, e *engine.Engine, call gitlabCall) error {
		script := gitlab.Script{Path: call.args[0], Stage: gitlab.Stage(call.args[1]), Stdout: a.stdout, Stderr: os.Stderr}
		code, err := gitlab.Run(ctx, e, call.job, script)
		if err != nil || code == 0 {
			return err
		}
		status, err := call.contract.ScriptFailed(code)
		if err != nil {
			slog.Warn(err.Error())
		}
		return exitStatus(status)
	})
	return a.withGitLabCodes(cmd)
}

func (a *app) gitlabCleanupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cleanup", Short: "Remove a GitLab job's VM", Args: takes(0, 0)}
	cmd.RunE = a.gitlabStage(func(ctx context.Context, e *engine.Engine, call gitlabCall) error {
		return gitlab.Cleanup(ctx, e, call.job)
	})
	return a.withGitLabCodes(cmd)
}

func (a *app) gitlabWatchCommand() *cobra.Command {
	watch := func(ctx context.Context, e *engine.Engine, _ []string) error { return gitlab.Watch(ctx, e) }
	return &cobra.Command{Use: gitlab.WatchCommand, Hidden: true, Args: takes(0, 0), RunE: a.action(watch)}
}

// gitlabCall is what gitlab-runner gives a stage.
type gitlabCall struct {
	contract gitlab.Contract
	job      gitlab.Job
	args     []string
}

// gitlabStage makes the RunE of a stage that acts on a job's VM.
func (a *app) gitlabStage(stage func(context.Context, *engine.Engine, gitlabCall) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
		contract, err := gitlab.ReadContract()
		if err != nil {
			return err
		}
		if err := gitlab.DropJobVariables(); err != nil {
			return err
		}
		if err := gitlab.CheckStateDir(a.stateDir); err != nil {
			return err
		}
		job, err := gitlab.ReadJob(ctx, contract.JobFile)
		if err != nil {
			return err
		}
		return stage(ctx, e, gitlabCall{contract: contract, job: job, args: args})
	})
}

// withGitLabCodes makes every failure of a command, bad usage too, exit with a code that gitlab-runner has named.
func (a *app) withGitLabCodes(cmd *cobra.Command) *cobra.Command {
	report := func(cmd *cobra.Command, failure error) error {
		contract, err := gitlab.ReadContract()
		_, reported := errors.AsType[exitStatus](failure)
		if failure == nil || reported || err != nil {
			return failure
		}
		ctx := cmd.Context()
		if ctx.Err() != nil {
			failure = context.Cause(ctx)
		}
		a.stderr.fail(ctx, failure)
		return exitStatus(contract.ExitCode(failure))
	}
	checkArgs, run := cmd.Args, cmd.RunE
	cmd.SetFlagErrorFunc(report)
	cmd.Args = func(cmd *cobra.Command, args []string) error { return report(cmd, checkArgs(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return report(cmd, run(cmd, args)) }
	return cmd
}

package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/vm/spec"
)

func (a *app) runnerCommand() *cobra.Command {
	cmd := group("runner", "Run a CI service's jobs, each in a VM of its own", a.githubCommand(), a.gitlabCommand())
	return cmd
}

// runnerFlags describe the VM of each job.
type runnerFlags struct {
	settings    settingFlags
	waitTimeout time.Duration
	lazy        bool
}

func (f *runnerFlags) add(flags *pflag.FlagSet) {
	f.settings = addSettingFlags(flags, spec.Settings())
	flags.Lookup("egress").Usage = spec.Egress.Help + " (a job has public, or its warm source's narrower policy)"
	addLazyFlag(flags, &f.lazy)
	addGroup(flags, groupWait, func(flags *pflag.FlagSet) {
		timeoutFlag(flags, &f.waitTimeout, "wait-timeout", spec.DefaultWaitTimeout, "how long a job's VM gets until a login works")
	})
}

func (f *runnerFlags) template(ctx context.Context) (runner.Template, error) {
	settings, err := f.settings.change(ctx)
	return runner.Template{Settings: settings, WaitTimeout: f.waitTimeout, Lazy: f.lazy}, err
}

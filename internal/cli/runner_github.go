package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/runner/github"
	"cocoon-macos/internal/vm/spec"
)

const (
	groupGitHub spec.Group = "GitHub"
	groupPool   spec.Group = "Runner"
)

// githubDrainTimeout is how long GitHub lets a job run unless its workflow says otherwise.
const githubDrainTimeout = 6 * time.Hour

func (a *app) githubCommand() *cobra.Command {
	config := github.Config{Version: version}
	var vm runnerFlags
	var warmImage string
	isComplete := func(_ *cobra.Command, args []string) error {
		sources := slices.DeleteFunc(append([]string{config.Source.Warm, warmImage}, args...), func(name string) bool { return name == "" })
		switch {
		case config.URL == "" || config.Name == "":
			return errors.New("a scale set needs --url and --name")
		case len(sources) != 1:
			return errors.New("name either an IMAGE or, with --warm, a suspended VM, or a --warm-image")
		}
		return nil
	}
	cmd := &cobra.Command{
		Use: "github [IMAGE]", Short: "Run GitHub Actions jobs, each in a fresh VM",
		Args: cobra.MatchAll(takes(0, 1), isComplete), ValidArgsFunction: a.completeImages(1),
		Long: "Serve a runner scale set of GitHub Actions. Each job gets a fresh VM, from IMAGE or as a warm clone.\n" +
			"It asks GitHub for jobs, and so needs no open port. The credentials stay on the host.\n" +
			"At a signal it takes no more jobs, and lets those that run finish. After a second signal or a kill they run on,\n" +
			"and the next start takes them over. It is tested against a mock, not against GitHub.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) (err error) {
			config.Source.Image = warmImage
			config.Source.Resume = warmImage != ""
			if len(args) == 1 {
				config.Source.Image = args[0]
			}
			config.Template, err = vm.template(ctx)
			if err != nil {
				return err
			}
			a.stderr.stamp = true
			err = github.Serve(ctx, e, config)
			if err != nil && ctx.Err() != nil && !errors.Is(err, context.Canceled) { // the signal only began the drain
				a.stderr.fail(ctx, err)
				return exitStatus(exitCode(err))
			}
			return err
		}),
	}
	addGroup(cmd.Flags(), groupGitHub, func(flags *pflag.FlagSet) {
		flags.StringVar(&config.URL, "url", "", "the `URL` of the repository, organisation or enterprise")
		flags.StringVar(&config.Name, "name", "", "the scale set's `NAME`, which a workflow gives as runs-on")
		flags.StringVar(&config.Group, "group", "", "put the scale set in the runner `GROUP`, in place of the default one")
		flags.StringVar(&config.Credentials.TokenFile, "token-file", "", "read a personal access token from `FILE` (or $COCOON_MACOS_GITHUB_TOKEN)")
		flags.StringVar(&config.Credentials.AppClientID, "app-client-id", "", "sign in as the App with this client `ID`")
		flags.Int64Var(&config.Credentials.AppInstallationID, "app-installation-id", 0, "the `ID` of that App's installation")
		flags.StringVar(&config.Credentials.AppKeyFile, "app-key-file", "", "read that App's private key from `FILE` (or $COCOON_MACOS_GITHUB_APP_KEY)")
		flags.BoolVar(&config.DeleteSet, "delete-set", false, "delete the scale set at the end; otherwise its jobs wait for the next start")
	})
	addGroup(cmd.Flags(), groupPool, func(flags *pflag.FlagSet) {
		flags.StringVar(&config.Source.Warm, "warm", "", "give each job a warm clone of the suspended `VM`, in place of IMAGE")
		flags.StringVar(&warmImage, "warm-image", "", "resume the RAM of this `IMAGE`, which you trust, for each job, in place of a boot")
		flags.IntVar(&config.MinIdle, "min-idle", 0, "keep `N` runners ready for a job")
		flags.IntVar(&config.Max, "max", 2, "have at most `N` VMs, idle ones included")
		flags.StringVar(&config.RunnerDir, "runner-dir", "actions-runner", "the guest's `DIR` for the runner and its run.sh, absolute or in the home folder")
		flags.StringVar(&config.CopyRunner, "copy-runner", "", "unpack this `FILE|latest` release of GitHub's runner in each VM; latest is fetched, and kept current")
		timeoutFlag(flags, &config.DrainTimeout, "drain-timeout", githubDrainTimeout, "how long running jobs get to finish after a signal")
	})
	vm.add(cmd.Flags())
	return cmd
}

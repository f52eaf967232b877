// Package cli is the command line. A command parses its flags, makes one call and prints.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/env"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// version is set by the linker.
var version = "dev"

// app is one run of the program.
type app struct {
	stateDir string
	stdout   io.Writer
	stderr   *messages // warnings and progress
	// parsed is set once the command line has been accepted. An error before that is bad usage.
	parsed bool
}

func newApp() *app { return &app{stdout: os.Stdout, stderr: newMessages(os.Stderr)} }

// Main runs the command line and returns its exit code.
func Main(args []string) int {
	a := newApp()
	ctx, stop := cancelOnSignal()
	defer stop()
	ctx = vocab.With(ctx, cmdline.Words{})
	ctx = event.With(ctx, a.stderr.show)
	root := a.root()
	if isCompleting(args) {
		a.addFlagCompletions(root)
	}
	root.SetArgs(args)
	level, err := env.LogLevel()
	if err != nil {
		return a.exit(ctx, root, err)
	}
	a.stderr.level = level
	slog.SetDefault(slog.New(a.stderr))
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = fault.Invalid.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	}
	return a.exit(ctx, cmd, err)
}

// Root returns the tree of commands, from which the manual pages are made.
func Root() *cobra.Command { return newApp().root() }

func (a *app) root() *cobra.Command {
	root := group("cocoon-macos", "Run macOS guests on x86 Linux with QEMU/KVM and OpenCore", a.versionCommand())
	addSection(root, "Daily commands", a.shortcuts()...)
	addSection(root, "VMs and images", a.vmCommand(), a.imageCommand(), a.loginCommand(), a.logoutCommand())
	addSection(root, "The host", a.doctorCommand(), a.firmwareCommand(), a.limitCommand(), a.jobCommand(), a.eventsCommand(), a.gcCommand(), a.dfCommand(), a.verifyCommand(), a.serveCommand())
	addSection(root, "CI", a.runnerCommand())
	addSection(root, "Agents", a.mcpCommand())
	root.AddCommand(a.backgroundCommands()...)
	root.Version = version
	root.SilenceErrors = true // exit prints them
	root.SilenceUsage = true
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentFlags().StringVar(&a.stateDir, "state-dir", "",
		"keep VMs and images in `DIR` (default $COCOON_MACOS_HOME; else /var/lib/cocoon-macos for root, ~/.local/share/cocoon-macos for others)")
	addExamples(root)
	return root
}

func (a *app) vmCommand() *cobra.Command {
	cmd := group("vm", "Create, run and use VMs", a.sshProxyCommand())
	addSection(cmd, "Make and change", a.createCommand(), a.runCommand(), a.cloneCommand(), a.setCommand(), a.growCommand(), a.removeCommand(), a.pruneCommand())
	addSection(cmd, "Start and stop", a.startCommand(), a.stopCommand(), a.restartCommand(), a.suspendCommand(), a.waitCommand())
	addSection(cmd, "Show", a.listCommand(), a.inspectCommand(), a.statsCommand(), a.consoleCommand(), a.logsCommand(), a.ipCommand())
	addSection(cmd, "Inside the guest", a.execCommand(), a.sshCommand(), a.sshConfigCommand(), a.cpCommand(), a.mountCommand(), a.unmountCommand())
	addSection(cmd, "Screen and input", a.screenCommands()...)
	addSection(cmd, "Snapshots and images", a.snapshotCommand(), a.snapshotsCommand(), a.restoreCommand(), a.compactCommand(), a.commitCommand(), a.exportCommand())
	return cmd
}

// group is a command that only holds others. A mistyped one is an error, not a page of help.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return errNoCommand(cmd, args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// many is the upper bound of a command that takes any number of arguments.
const many = -1

// takes checks the number of arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing (usage: %s)", cmd.Use)
		case most != many && len(args) > most:
			return fmt.Errorf("the argument %q is one too many (usage: %s)", args[most], cmd.Use)
		}
		return nil
	}
}

// argumentOrFlag returns a value that may be the argument at index, or else that of a flag.
func argumentOrFlag(args []string, index int, flag, flagValue string) (string, error) {
	switch {
	case index >= len(args):
		return flagValue, nil
	case args[index] == "": // a script's unset variable must not choose the default
		return "", fault.Invalid.Errorf("the argument that gives the %s is empty", flag)
	case flagValue != "" && flagValue != args[index]:
		return "", fault.Invalid.Errorf("the %s is given twice, as %q and as --%s %q", flag, args[index], flag, flagValue)
	}
	return args[index], nil
}

// verb is the work of a command.
type verb func(ctx context.Context, e *engine.Engine, args []string) error

// action makes a command's RunE.
func (a *app) action(run verb) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.parsed = true
		e, err := a.open()
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		if cmd.Hidden { // a supervisor or a finisher must outwait a stopped process, to clear up after it
			ctx = wait.Patient(ctx)
		}
		return run(ctx, e, args)
	}
}

func (a *app) open() (*engine.Engine, error) {
	defaults, err := engine.EnvironmentDefaults()
	if err != nil {
		return nil, err
	}
	return engine.Open(engine.Config{StateDir: a.stateDir, Defaults: defaults, HostFiles: true})
}

// each tries one thing for every argument. All failures are shown, and the first sets the exit code.
func (a *app) each(try func(ctx context.Context, e *engine.Engine, arg string) error) verb {
	return func(ctx context.Context, e *engine.Engine, args []string) error {
		var first error
		for _, arg := range args {
			err := try(ctx, e, arg)
			if ctx.Err() != nil && err != nil {
				return err
			}
			if err == nil {
				continue
			}
			a.stderr.fail(ctx, err)
			if first == nil {
				first = exitStatus(exitCode(err))
			}
		}
		return first
	}
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(0, 0),
		Run: func(*cobra.Command, []string) {
			a.println(fmt.Sprintf("cocoon-macos %s (%s, state format %d)", version, runtime.Version(), engine.StateFormat))
		},
	}
}

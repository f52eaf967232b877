package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
)

// execFlags are those of `exec`, which a job has too.
type execFlags struct {
	access.ExecOptions
	interactive, tty    bool
	variables, envFiles []string
}

func (f *execFlags) add(flags *pflag.FlagSet) {
	addGroup(flags, groupCommand, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&f.interactive, "interactive", "i", false, "pass standard input to the command")
		flags.BoolVarP(&f.tty, "tty", "t", false, "run the command on a terminal")
		flags.StringArrayVarP(&f.variables, "env", "e", nil, "set `NAME=VALUE`, or pass the host's NAME; repeatable")
		flags.StringArrayVar(&f.envFiles, "env-file", nil, "read variables from `FILE`, one a line; repeatable")
		flags.StringVarP(&f.Dir, "workdir", "w", "", "run in the guest's `DIR` (default the home folder)")
		flags.BoolVar(&f.Sudo, "sudo", false, "run the command as root")
		flags.BoolVar(&f.Desktop, "desktop", false, "run the command in the logged-in desktop, as its user (untested on macOS)")
		timeoutFlag(flags, &f.Timeout, "timeout", 0, "end the command after this long, and exit with 124")
		timeoutFlag(flags, &f.Grace, "grace", guest.DefaultGrace, "when the command is ended, wait this long between SIGTERM and SIGKILL")
	})
}

// inGuest joins a command to this process's streams, calls run with it, and passes on its exit code.
func (a *app) inGuest(ctx context.Context, f execFlags, args []string, run func(access.ExecOptions) (int, error)) (err error) {
	o := f.ExecOptions
	if o.Env, err = environment(ctx, f.envFiles, f.variables); err != nil {
		return err
	}
	o.Args = args
	o.Stdout = a.stdout
	o.Stderr = os.Stderr
	if f.interactive {
		o.Stdin = os.Stdin
	}
	if f.tty {
		detach := attachTerminal(&o.Command)
		defer detach()
	}
	// To die of SIGPIPE would leave the command running in the guest.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	code, err := run(o)
	if errors.Is(err, syscall.EPIPE) {
		return exitStatus(exitSignal + int(syscall.SIGPIPE))
	}
	if err != nil {
		return err
	}
	return exitStatus(code)
}

func (a *app) execCommand() *cobra.Command {
	var flags execFlags
	var login loginFlags
	run := a.action(func(ctx context.Context, e *engine.Engine, args []string) (err error) {
		if flags.Login, err = login.login(ctx); err != nil {
			return err
		}
		return a.inGuest(ctx, flags, args[1:], func(o access.ExecOptions) (int, error) { return e.Exec(ctx, args[0], o) })
	})
	cmd := &cobra.Command{
		Use: "exec VM -- CMD...", Short: "Run a command in a guest", Args: takes(2, many), ValidArgsFunction: a.completeVMs(1),
		Long: "Run a command in a guest, with the environment of a login shell. Its arguments arrive exactly as given.\n" +
			"The exit code is the command's, 124 after --timeout, or 125 for any other failure.",
		Annotations: map[string]string{guestCodes: ""},
		// Our flags may follow the VM's name, but all from the command's first word on is the guest's.
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return err
			}
			if cmd.Flags().Changed("help") {
				return pflag.ErrHelp
			}
			return run(cmd, append([]string{args[0]}, cmd.Flags().Args()...))
		},
	}
	cmd.Flags().SetInterspersed(false)
	flags.add(cmd.Flags())
	login.add(cmd.Flags())
	return cmd
}

package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
)

// forEachVM is a command that does one thing to each VM named, and prints its name.
func (a *app) forEachVM(name, short string, do func(ctx context.Context, e *engine.Engine, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " VM...", Short: short, Args: takes(1, many), ValidArgsFunction: a.completeVMs(many),
		RunE: a.action(a.each(func(ctx context.Context, e *engine.Engine, name string) error { return a.done(name, do(ctx, e, name)) })),
	}
}

// startFlags are those of `start` and `restart`.
type startFlags struct {
	start spec.Start
	vnc   vncFlags
}

func (f *startFlags) add(flags *pflag.FlagSet) {
	f.vnc.add(flags)
	flags.StringVar((*string)(&f.start.Accel), "accel", "", "the accelerator for this start, `auto|kvm|tcg` (or $COCOON_MACOS_ACCEL)")
	addWaitFlags(flags, &f.start)
	flags.BoolVar(&f.start.ShowPicker, "show-picker", false, "show OpenCore's boot picker, for this boot")
	flags.StringVar(&f.start.BootArgs, "boot-args", "", "arguments for the macOS kernel, such as -v, as one `TEXT`, for this boot")
}

func (f *startFlags) options() spec.Start {
	start := f.start
	start.VNC = f.vnc.vnc()
	return start
}

// stopFlags are those of `stop` and `restart`.
type stopFlags struct {
	stop  power.StopOptions
	login loginFlags
}

func (f *stopFlags) add(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.stop.Force, "force", "f", false, "cut the power at once, or discard a suspended VM's RAM")
	f.stop.Timeout = power.DefaultStopTimeout
	flags.VarP((*timeout)(&f.stop.Timeout), "timeout", "t", "how long the guest gets")
	f.login.add(flags)
}

func (f *stopFlags) options(ctx context.Context) (stop power.StopOptions, err error) {
	stop = f.stop
	stop.Login, err = f.login.login(ctx)
	return stop, err
}

func (a *app) startCommand() *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use: "start VM...", Short: "Boot VMs, or resume suspended ones", Args: takes(1, many), ValidArgsFunction: a.completeVMs(many),
		RunE: a.action(a.each(func(ctx context.Context, e *engine.Engine, name string) error {
			started, err := e.Start(ctx, name, flags.options())
			return a.done(startedLine(started), err)
		})),
	}
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) stopCommand() *cobra.Command {
	var flags stopFlags
	cmd := a.forEachVM("stop", "Shut VMs down", func(ctx context.Context, e *engine.Engine, name string) error {
		o, err := flags.options(ctx)
		if err != nil {
			return err
		}
		return e.Stop(ctx, name, o)
	})
	cmd.Long = "Shut VMs down: ask over SSH, then press the power button, and cut the power after --timeout."
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) restartCommand() *cobra.Command {
	var stop stopFlags
	var start startFlags
	cmd := a.forEachVM("restart", "Shut VMs down and boot them again", func(ctx context.Context, e *engine.Engine, name string) error {
		o, err := stop.options(ctx)
		if err != nil {
			return err
		}
		_, err = e.Restart(ctx, name, o, start.options())
		return err
	})
	cmd.Long = "Shut VMs down as `vm stop` does, and boot them again. A VM keeps its place on the host meanwhile.\n" +
		"A stopped VM is started. A suspended one needs --force, which discards its RAM."
	stop.add(cmd.Flags())
	start.add(cmd.Flags())
	return cmd
}

func (a *app) suspendCommand() *cobra.Command {
	return a.forEachVM("suspend", "Save VMs' RAM and end QEMU (untested on macOS)", func(ctx context.Context, e *engine.Engine, name string) error {
		return e.Suspend(ctx, name)
	})
}

func (a *app) removeCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "rm VM...", Short: "End VMs at once and remove them", Args: takes(1, many), ValidArgsFunction: a.completeVMs(many),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, names []string) error {
			removal := e.BeginRemoval()
			defer removal.End(ctx)
			removeEach := a.each(func(ctx context.Context, _ *engine.Engine, name string) error {
				return a.done(name, removal.Remove(ctx, name, force))
			})
			return removeEach(ctx, e, names)
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also remove a broken VM, or one whose network will not tear down")
	return cmd
}

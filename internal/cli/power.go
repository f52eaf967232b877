package cli

import (
	"context"

	"github.com/spf13/cobra"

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

func (a *app) startCommand() *cobra.Command {
	var o spec.Start
	var vnc vncFlags
	cmd := &cobra.Command{
		Use: "start VM...", Short: "Boot VMs, or resume suspended ones", Args: takes(1, many), ValidArgsFunction: a.completeVMs(many),
		RunE: a.action(a.each(func(ctx context.Context, e *engine.Engine, name string) error {
			o.VNC = vnc.vnc()
			started, err := e.Start(ctx, name, o)
			return a.done(startedLine(started), err)
		})),
	}
	vnc.add(cmd.Flags())
	cmd.Flags().StringVar((*string)(&o.Accel), "accel", "", "the accelerator for this start, `auto|kvm|tcg` (or $COCOON_MACOS_ACCEL)")
	addWaitFlags(cmd.Flags(), &o)
	cmd.Flags().BoolVar(&o.ShowPicker, "show-picker", false, "show OpenCore's boot picker, for this boot")
	cmd.Flags().StringVar(&o.BootArgs, "boot-args", "", "arguments for the macOS kernel, such as -v, as one `TEXT`, for this boot")
	return cmd
}

func (a *app) stopCommand() *cobra.Command {
	var o power.StopOptions
	var login loginFlags
	cmd := a.forEachVM("stop", "Shut VMs down", func(ctx context.Context, e *engine.Engine, name string) (err error) {
		if o.Login, err = login.login(ctx); err != nil {
			return err
		}
		return e.Stop(ctx, name, o)
	})
	cmd.Long = "Shut VMs down: ask over SSH, then press the power button, and cut the power after --timeout."
	cmd.Flags().BoolVarP(&o.Force, "force", "f", false, "cut the power at once, or discard a suspended VM's RAM")
	timeoutFlag(cmd.Flags(), &o.Timeout, "timeout", power.DefaultStopTimeout, "how long the guest gets")
	login.add(cmd.Flags())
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

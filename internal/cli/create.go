package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

const imageHelp = "IMAGE is tried as a stored name, a digest, a URL, a file, and a reference with a registry host, which is pulled.\n" +
	"With --installer and --storage it may be left out, for an empty disk."

// createFlags are those of `create`, `run` and `clone`.
type createFlags struct {
	name     string
	settings settingFlags
	vnc      vncFlags
}

func (f *createFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&f.name, "name", "n", "", "the VM's `NAME` (default generated)")
	f.settings = addSettingFlags(flags, spec.Settings())
	f.vnc.add(flags)
	flags.Bool("random-smbios", false, "give the VM an identity of its own, as is always done")
}

func (f *createFlags) request(ctx context.Context) (provision.Request, error) {
	settings, err := f.settings.change(ctx)
	return provision.Request{Name: f.name, Settings: settings}, err
}

// imageFlags are those of `create` and `run`.
type imageFlags struct {
	createFlags
	pull string
	lazy bool
	warm bool
}

func (f *imageFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.pull, "pull", string(image.PullMissing), "when to ask the registry: `always|missing|never`; always follows a tag that has moved")
	addLazyFlag(flags, &f.lazy)
	flags.BoolVar(&f.warm, "warm", false, "resume the image's RAM, with its hardware and identity; only for an image that you trust (untested on macOS)")
	f.createFlags.add(flags)
}

// fromImage is request for a command whose argument, if there is one, is the image.
func (f *imageFlags) fromImage(ctx context.Context, args []string) (provision.Request, error) {
	request, err := f.request(ctx)
	request.Pull = image.PullPolicy(f.pull)
	request.Lazy = f.lazy
	request.Warm = f.warm
	if len(args) > 0 {
		request.Image = args[0]
	}
	return request, err
}

func startedLine(started power.Started) string {
	if started.AlreadyRunning {
		return fmt.Sprintf("%s (pid %d, already running)", started.Name, started.PID)
	}
	return fmt.Sprintf("%s (pid %d)", started.Name, started.PID)
}

func (a *app) createCommand() *cobra.Command {
	var flags imageFlags
	cmd := &cobra.Command{
		Use: "create IMAGE", Short: "Make a VM without booting it", Args: takes(0, 1), ValidArgsFunction: a.completeImages(1),
		Long: "Make a VM's disk, identity and network without booting it.\n\n" + imageHelp,
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			request, err := flags.fromImage(ctx, args)
			if err != nil {
				return err
			}
			created, err := e.Create(ctx, request, flags.vnc.vnc())
			return a.done(created.Name, err)
		}),
	}
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) runCommand() *cobra.Command {
	var flags imageFlags
	var start spec.Start
	var job jobFlags
	cmd := &cobra.Command{
		Use: "run IMAGE", Short: "Make a VM and boot it", Args: takes(0, 1), ValidArgsFunction: a.completeImages(1),
		Long: "Make a VM and boot it, all or nothing.\n\n" + imageHelp,
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			request, err := flags.fromImage(ctx, job.before(args))
			if err != nil {
				return err
			}
			start.VNC = flags.vnc.vnc()
			if job.remove {
				return a.runJob(ctx, e, request, start, job)
			}
			started, err := e.Run(ctx, request, start)
			return a.done(startedLine(started), err)
		}),
	}
	flags.add(cmd.Flags())
	detach := cmd.Flags().BoolP("detach", "d", false, "leave the VM running in the background, as is always done without --rm")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if *detach && job.remove {
			return errors.New("a job runs in the foreground, so --rm cannot go with --detach")
		}
		return nil
	})
	addWaitFlags(cmd.Flags(), &start)
	job.add(cmd)
	return cmd
}

func (a *app) cloneCommand() *cobra.Command {
	var flags createFlags
	var from provision.Origin
	var start spec.Start
	var boot bool
	var job jobFlags
	cmd := &cobra.Command{
		Use: "clone VM [NAME]", Short: "Make a VM with another's disks and settings", Args: takes(1, 2), ValidArgsFunction: a.completeVMs(1),
		Long: "Make a VM with another's disks and settings, and an identity of its own. The source may be running.\n" +
			"Flags change the clone's settings. Fixed host ports and snapshots are not inherited.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			request, err := flags.request(ctx)
			if err != nil {
				return err
			}
			if request.Name, err = argumentOrFlag(job.before(args), 1, "name", request.Name); err != nil {
				return err
			}
			from.VM = args[0]
			request.Clone = &from
			start.VNC = flags.vnc.vnc()
			switch {
			case job.remove:
				return a.runJob(ctx, e, request, start, job)
			case boot || start.Wait || start.Queue:
				started, err := e.Run(ctx, request, start)
				return a.done(started.Name, err)
			}
			created, err := e.Create(ctx, request, start.VNC)
			return a.done(created.Name, err)
		}),
	}
	addGroup(cmd.Flags(), groupClone, func(flags *pflag.FlagSet) {
		flags.StringVar(&from.Tag, "tag", "", "clone the snapshot `TAG`, not the disks as they are")
		flags.BoolVar(&from.Warm, "warm", false, "take a suspended source's RAM too, and so keep its identity")
		flags.BoolVar(&from.KeepIdentity, "keep-identity", false, "in user mode, keep the source's serial number, UUID and MAC, so that Setup Assistant stays closed (untested on macOS)")
		flags.BoolVar(&boot, "start", false, "start the clone, all or nothing; --wait and --queue imply it")
	})
	flags.add(cmd.Flags())
	addWaitFlags(cmd.Flags(), &start)
	job.add(cmd)
	return cmd
}

func (a *app) setCommand() *cobra.Command {
	var flags settingFlags
	needsSetting := func(*cobra.Command, []string) error {
		if !flags.given() {
			return errors.New("name a setting to change, such as --cpus 8")
		}
		return nil
	}
	cmd := &cobra.Command{
		Use: "set VM", Short: "Change a VM's settings", Args: cobra.MatchAll(takes(1, 1), needsSetting), ValidArgsFunction: a.completeVMs(1),
		Long: "Change a VM's settings. Hardware and disks change only while it is stopped, the login and labels at once,\n" +
			"and the rest from its next start; until then `vm inspect` shows them under pending.\n" +
			"Switch a setting off as in --ssd=false.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			change, err := flags.change(ctx)
			if err != nil {
				return err
			}
			changed, err := e.Set(ctx, args[0], change)
			return a.done(changed.Name, err)
		}),
	}
	flags = addSettingFlags(cmd.Flags(), spec.Changeable())
	return cmd
}

func (a *app) growCommand() *cobra.Command {
	var flags loginFlags
	cmd := a.forOneVM("grow VM", "Grow a running guest's system volume to fill its disk (untested on macOS)", func(ctx context.Context, e *engine.Engine, args []string) error {
		login, err := flags.login(ctx)
		if err != nil {
			return err
		}
		return a.done(args[0], e.Grow(ctx, args[0], login))
	})
	flags.add(cmd.Flags())
	return cmd
}

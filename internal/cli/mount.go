package cli

import (
	"context"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/mount"
)

func (a *app) mountCommand() *cobra.Command {
	return &cobra.Command{
		Use: "mount VM HOST:GUEST[:ro]", Short: "Share a folder of the host with a guest (untested on macOS)", Args: takes(2, 2), ValidArgsFunction: a.completeVMs(1),
		Long: "Share a folder of the host with a guest, in user mode (untested on macOS). GUEST is absolute, or relative to the\n" +
			"home folder. A running guest has the folder when this returns, and the VM keeps the mount for later starts.",
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			m, err := mount.Parse(args[1])
			if err != nil {
				return err
			}
			_, err = e.Mount(ctx, args[0], m)
			return a.done(args[0], err)
		}),
	}
}

func (a *app) unmountCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "unmount VM GUEST", Aliases: []string{"umount"}, Short: "Take a shared folder from a guest", Args: takes(2, 2), ValidArgsFunction: a.completeVMs(1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			_, err := e.Unmount(ctx, args[0], args[1], force)
			return a.done(args[0], err)
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also from a guest that is using it, or does not answer")
	return cmd
}

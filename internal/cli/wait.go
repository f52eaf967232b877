package cli

import (
	"context"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

func (a *app) waitCommand() *cobra.Command {
	var o access.WaitOptions
	var login loginFlags
	cmd := a.forOneVM("wait VM", "Wait until a VM answers SSH, has an address, or has stopped", func(ctx context.Context, e *engine.Engine, args []string) (err error) {
		if o.Login, err = login.login(ctx); err != nil {
			return err
		}
		return e.Wait(ctx, args[0], o)
	})
	cmd.Flags().StringVar((*string)(&o.For), "for", string(access.ForSSH), "`ssh|ip|stopped`")
	timeoutFlag(cmd.Flags(), &o.Timeout, "timeout", spec.DefaultWaitTimeout, "how long to wait")
	login.add(cmd.Flags())
	return cmd
}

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
	cmd := a.forOneVM("wait VM", "Wait until a VM answers SSH, shows some text, or has stopped", func(ctx context.Context, e *engine.Engine, args []string) (err error) {
		if o.Login, err = login.login(ctx); err != nil {
			return err
		}
		return e.Wait(ctx, args[0], o)
	})
	cmd.Long = "Wait until a condition holds.\n\n" +
		"  ssh          the guest accepts the login\n" +
		"  ip           the guest has an address\n" +
		"  stopped      the VM has stopped\n" +
		"  desktop      a user is logged in at the screen, and past Setup Assistant (untested on macOS)\n" +
		"  text=PHRASE  the screen shows these words; needs Tesseract"
	cmd.Flags().StringVar((*string)(&o.For), "for", string(access.ForSSH), "the `CONDITION`: ssh, ip, stopped, desktop or text=PHRASE")
	timeoutFlag(cmd.Flags(), &o.Timeout, "timeout", spec.DefaultWaitTimeout, "how long to wait")
	login.add(cmd.Flags())
	return cmd
}

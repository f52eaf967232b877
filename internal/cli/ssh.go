package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
)

func (a *app) sshCommand() *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use: "ssh VM", Short: "Open a shell in a guest", Args: takes(1, 1), ValidArgsFunction: a.completeVMs(1),
		Long:        "Open the account's login shell in a guest. To run one command, use `vm exec`.",
		Annotations: map[string]string{guestCodes: ""},
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			login, err := flags.login(ctx)
			if err != nil {
				return err
			}
			return a.inGuest(ctx, execFlags{interactive: true, tty: isTerminal(os.Stdin)}, nil, func(o access.ExecOptions) (code int, err error) {
				err = e.WithGuest(ctx, args[0], login, func(client *guest.Client) (err error) {
					code, err = client.Shell(ctx, o.Command)
					return err
				})
				return code, err
			})
		}),
	}
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) sshConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ssh-config VM...", Short: "Print a block with which OpenSSH reaches a VM by name", Args: takes(1, many), ValidArgsFunction: a.completeVMs(many),
		Long: "Print a block for ssh_config with which ssh, scp, rsync and VS Code reach a VM by its name.\nIt needs no open port, and lasts through restarts.",
		RunE: a.action(a.each(func(ctx context.Context, e *engine.Engine, name string) error {
			block, err := e.SSHConfig(name)
			if err == nil {
				a.printFile(block)
			}
			return err
		})),
	}
}

func (a *app) sshProxyCommand() *cobra.Command {
	return &cobra.Command{
		Use: access.ProxyCommand + " VM", Hidden: true, Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			conn, err := e.DialSSH(ctx, args[0])
			if err != nil {
				return err
			}
			defer conn.Close()
			// Either side's end is the session's, and so is the SIGHUP with which ssh ends its proxy.
			ctx, ended, err := e.UntilEnded(ctx, args[0])
			if err != nil {
				return err
			}
			relay := func(to io.Writer, from io.Reader) {
				defer ended()
				_, _ = io.Copy(to, from)
			}
			go relay(conn, os.Stdin)
			go relay(a.stdout, conn)
			<-ctx.Done()
			if cause := context.Cause(ctx); errors.Is(cause, access.ErrEnded) {
				return cause
			}
			return nil
		}),
	}
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

// forOneVM is a command whose first argument is a VM, and that takes no more than the rest of use names.
func (a *app) forOneVM(use, short string, run verb) *cobra.Command {
	count := len(strings.Fields(use)) - 1
	return &cobra.Command{Use: use, Short: short, Args: takes(count, count), ValidArgsFunction: a.completeVMs(1), RunE: a.action(run)}
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List VMs", Args: takes(0, 0)}
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		list, err := e.List(ctx)
		if err != nil {
			return err
		}
		return printList(a, *format, list, "NAME STATE CPU MEM NET VNC SSH IMAGE CREATED", vmRow)
	})
	return cmd
}

func vmRow(info spec.Status) []string {
	number := func(n int, on bool) string {
		if !on {
			return ""
		}
		return strconv.Itoa(n)
	}
	memory := info.Memory + "M"
	if info.State == spec.Broken {
		memory = ""
	}
	return []string{
		info.Name, string(info.State), number(info.CPUs, info.CPUs > 0), memory, string(info.NetMode),
		number(spec.VNCBasePort+info.VNC, info.VNC >= 0), number(info.SSHPort, info.SSHPort > 0), info.Image, timeCell(info.Created),
	}
}

func (a *app) inspectCommand() *cobra.Command {
	return a.forOneVM("inspect VM", "Print a VM as JSON", func(ctx context.Context, e *engine.Engine, args []string) error {
		info, err := e.Inspect(ctx, args[0])
		if err != nil {
			return err
		}
		return printJSON(a, info)
	})
}

func (a *app) consoleCommand() *cobra.Command {
	return a.forOneVM("console VM", "Print how to reach a VM by VNC and SSH", func(ctx context.Context, e *engine.Engine, args []string) error {
		console, err := e.Console(ctx, args[0])
		return a.done(fmt.Sprintf("VNC %s   SSH: %s", cmp.Or(console.VNC, "-"), cmp.Or(console.SSH, "-")), err)
	})
}

func (a *app) logsCommand() *cobra.Command {
	var follow, net bool
	cmd := a.forOneVM("logs VM", "Print QEMU's messages, the serial port and guest resets", func(ctx context.Context, e *engine.Engine, args []string) error {
		logs := e.Logs
		if net {
			logs = e.NetworkLog
		}
		err := logs(ctx, args[0], follow, a.stdout)
		if follow && ctx.Err() != nil { // Ctrl-C is how following ends
			return nil
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the VM stops")
	cmd.Flags().BoolVar(&net, "net", false, "print what the user network allowed and refused instead")
	return cmd
}

func (a *app) ipCommand() *cobra.Command {
	var timeout time.Duration
	cmd := a.forOneVM("ip VM", "Print the address that a guest uses", func(ctx context.Context, e *engine.Engine, args []string) error {
		ip, err := e.IP(ctx, args[0], timeout)
		return a.done(ip.String(), err)
	})
	timeoutFlag(cmd.Flags(), &timeout, "timeout", access.DefaultIPTimeout, "how long to wait for the guest to take one")
	return cmd
}

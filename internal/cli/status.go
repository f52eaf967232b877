package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/vm"
)

// forOneVM is a command whose first argument is a VM, and that takes no more than the rest of use names.
func (a *app) forOneVM(use, short string, run verb) *cobra.Command {
	count := len(strings.Fields(use)) - 1
	return &cobra.Command{Use: use, Short: short, Args: takes(count, count), ValidArgsFunction: a.completeVMs(1), RunE: a.action(run)}
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List VMs", Args: takes(0, 0)}
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(_ context.Context, m *vm.Manager, _ []string) error {
		list, err := m.List()
		if err != nil {
			return err
		}
		return printList(a, *format, list, "NAME STATE CPU MEM NET VNC SSH IMAGE CREATED", vmRow)
	})
	return cmd
}

func vmRow(info vm.Info) []string {
	number := func(n int, on bool) string {
		if !on {
			return ""
		}
		return strconv.Itoa(n)
	}
	memory := info.Memory + "M"
	if info.State == vm.Broken {
		memory = ""
	}
	return []string{
		info.Name, string(info.State), number(info.CPUs, info.CPUs > 0), memory, string(info.NetMode),
		number(vm.VNCBasePort+info.VNC, info.VNC >= 0), number(info.SSHPort, info.SSHPort > 0), info.Image, timeCell(info.Created),
	}
}

func (a *app) inspectCommand() *cobra.Command {
	return a.forOneVM("inspect VM", "Print a VM as JSON", func(_ context.Context, m *vm.Manager, args []string) error {
		info, err := m.Inspect(args[0])
		if err != nil {
			return err
		}
		return printJSON(a, info)
	})
}

func (a *app) consoleCommand() *cobra.Command {
	return a.forOneVM("console VM", "Print how to reach a VM by VNC and SSH", func(_ context.Context, m *vm.Manager, args []string) error {
		console, err := m.Console(args[0])
		return a.done(fmt.Sprintf("VNC %s   SSH: %s", cmp.Or(console.VNC, "-"), cmp.Or(console.SSH, "-")), err)
	})
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	cmd := a.forOneVM("logs VM", "Print QEMU's messages, the serial port and guest resets", func(ctx context.Context, m *vm.Manager, args []string) error {
		err := m.Logs(ctx, args[0], follow, a.stdout)
		if follow && ctx.Err() != nil { // Ctrl-C is how following ends
			return nil
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the VM stops")
	return cmd
}

func (a *app) waitCommand() *cobra.Command {
	var o vm.WaitOptions
	var login loginFlags
	cmd := a.forOneVM("wait VM", "Wait until a VM answers SSH, has an address, or has stopped", func(ctx context.Context, m *vm.Manager, args []string) (err error) {
		if o.Login, err = login.login(); err != nil {
			return err
		}
		return m.Wait(ctx, args[0], o)
	})
	cmd.Flags().StringVar((*string)(&o.For), "for", string(vm.ForSSH), "`ssh|ip|stopped`")
	timeoutFlag(cmd.Flags(), &o.Timeout, "timeout", vm.DefaultWaitTimeout, "how long to wait")
	login.add(cmd.Flags())
	return cmd
}

func (a *app) ipCommand() *cobra.Command {
	var timeout time.Duration
	cmd := a.forOneVM("ip VM", "Print the address that a guest uses", func(ctx context.Context, m *vm.Manager, args []string) error {
		ip, err := m.IP(ctx, args[0], timeout)
		return a.done(ip.String(), err)
	})
	timeoutFlag(cmd.Flags(), &timeout, "timeout", vm.DefaultIPTimeout, "how long to wait for the guest to take one")
	return cmd
}

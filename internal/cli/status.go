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
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

// forOneVM is a command whose first argument is a VM, and that takes no more than the rest of use names.
func (a *app) forOneVM(use, short string, run verb) *cobra.Command {
	count := len(strings.Fields(use)) - 1
	return &cobra.Command{Use: use, Short: short, Args: takes(count, count), ValidArgsFunction: a.completeVMs(1), RunE: a.action(run)}
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls", "ps"}, Short: "List VMs, also stopped ones", Args: takes(0, 0)}
	addAllFlag(cmd)
	return listing[spec.Status, vmView]{
		keys:   filter.VMs(),
		list:   func(ctx context.Context, e *engine.Engine, _ []string) ([]spec.Status, error) { return e.List(ctx) },
		header: "NAME STATE CPU MEM NET VNC SSH IMAGE CREATED", row: vmRow, view: viewVM,
		names: "names", name: func(vm spec.Status) string { return vm.Name },
	}.addTo(a, cmd)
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
	cmd := &cobra.Command{Use: "inspect VM...", Short: "Print a VM as JSON, or several as an array", ValidArgsFunction: a.completeVMs(many)}
	inspect := func(ctx context.Context, e *engine.Engine, name string) (spec.Status, error) {
		return e.Inspect(ctx, name)
	}
	addInspect(a, cmd, inspect, viewVM)
	return cmd
}

func (a *app) consoleCommand() *cobra.Command {
	return a.forOneVM("console VM", "Print how to reach a VM by VNC and SSH", func(ctx context.Context, e *engine.Engine, args []string) error {
		console, err := e.Console(ctx, args[0])
		return a.done(fmt.Sprintf("VNC %s   SSH: %s", cmp.Or(console.VNC, "-"), cmp.Or(console.SSH, "-")), err)
	})
}

func (a *app) logsCommand() *cobra.Command {
	var o access.LogOptions
	var tail string
	cmd := a.forOneVM("logs VM", "Print QEMU's messages, the serial port and guest resets", func(ctx context.Context, e *engine.Engine, args []string) (err error) {
		if o.Tail, err = access.ParseTail(tail); err != nil {
			return err
		}
		err = e.SelectLogs(ctx, args[0], o, a.stdout)
		if o.Follow {
			return untilInterrupted(ctx, err)
		}
		return err
	})
	cmd.Flags().BoolVarP(&o.Follow, "follow", "f", false, "go on until the VM stops")
	cmd.Flags().BoolVar(&o.Net, "net", false, "print what the user network allowed and refused instead")
	cmd.Flags().StringVarP(&tail, "tail", "n", "all", "begin with only the last `N` lines")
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

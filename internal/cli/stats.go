package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/wait"
)

// clearScreen also moves the cursor to the top.
const clearScreen = "\x1b[H\x1b[2J"

func (a *app) statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "stats [VM...]", Short: "Show what VMs use of the CPUs, memory, disks and network", ValidArgsFunction: a.completeVMs(many),
		Long: "Show what the running VMs, or the named ones, use of the CPUs, memory, disks and network. 100% is one of the host's CPUs.\n" +
			"On a terminal it draws the figures again each second, until Ctrl-C. Otherwise, and as JSON, it prints them once.",
	}
	once := cmd.Flags().Bool("no-stream", false, "print the figures once, also on a terminal")
	output := addTemplateFlag(cmd, "o", formatTable)
	show := func(stats []access.Stats) error {
		if output.template != nil {
			return printTemplate(a, output.template, stats, viewStats)
		}
		return printList(a, output.format, stats, "NAME STATE CPU MEM-USED/SIZE DISK-READ/WRITTEN NET-IN/OUT", statsRow)
	}
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, names []string) error {
		if *once || !isTerminal(os.Stdout) || output.format == formatJSON {
			stats, err := e.Stats(ctx, names...)
			if err != nil {
				return err
			}
			return show(stats)
		}
		return untilInterrupted(ctx, a.redrawStats(ctx, e, names, show))
	})
	return cmd
}

func (a *app) redrawStats(ctx context.Context, e *engine.Engine, names []string, show func([]access.Stats) error) error {
	for {
		began := time.Now()
		stats, err := e.Stats(ctx, names...)
		if err != nil {
			return err
		}
		fmt.Fprint(a.stdout, clearScreen)
		if err := show(stats); err != nil {
			return err
		}
		if err := wait.Sleep(ctx, access.CPUInterval-time.Since(began)); err != nil { // with no VM to measure, no time has passed
			return err
		}
	}
}

func statsRow(stats access.Stats) []string {
	view := viewStats(stats)
	return []string{stats.Name, string(stats.State), view.CPUPerc, view.MemUsage, view.BlockIO, view.NetIO}
}

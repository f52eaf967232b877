package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prune", Short: "Remove the stopped VMs, after asking", Args: takes(0, 0),
		Long: "Remove the stopped VMs with their snapshots, after asking, and print their names.\n" +
			"It keeps running, suspended and broken VMs, those that a job or a program manages, and any that changes before the answer.",
	}
	conditions := addFilterFlag(cmd, "", filter.VMs())
	force := cmd.Flags().BoolP("force", "f", false, "do not ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would go")
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		wanted, err := filter.VMs().ParseForRemoval(*conditions)
		if err != nil {
			return err
		}
		// This is refused even with nothing to remove, so that a script fails on its first day.
		if !*force && !*dryRun && (!isTerminal(os.Stdin) || !isTerminal(os.Stderr)) {
			return fault.Invalid.Errorf("there is no terminal to ask on; --dry-run lists the VMs, and --force removes them without asking")
		}
		vms, err := e.Prunable(ctx)
		if err != nil {
			return err
		}
		vms = wanted.Select(vms)
		if len(vms) == 0 {
			event.Noticef(ctx, "there is no stopped VM to remove")
			return nil
		}
		if !*force && !*dryRun {
			if err := a.confirmPrune(ctx, vms); err != nil {
				return err
			}
		}
		if !*dryRun {
			vms, err = e.Prune(ctx, vms)
		}
		for _, vm := range vms {
			a.println(vm.Name)
		}
		return err
	})
	return cmd
}

func (a *app) confirmPrune(ctx context.Context, vms []spec.Status) error {
	a.stderr.line("This removes these stopped VMs for good, with their disks and snapshots:")
	for _, vm := range vms {
		a.stderr.line("  " + vm.Name)
	}
	fmt.Fprint(a.stderr.out, "Remove them? [y/N] ")
	answer, err := wait.OrAbandon(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if err != nil {
		a.stderr.line("") // no Enter has ended the question's line
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		a.stderr.line("nothing was removed")
		return exitStatus(exitFailed)
	}
	return nil
}

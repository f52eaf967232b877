package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/size"
)

func (a *app) limitCommand() *cobra.Command {
	var change capacity.Change
	cmd := &cobra.Command{
		Use: "limit", Short: "Set how many VMs may run at once, or show the limits and their use", Args: takes(0, 0),
		Long: "Set how many VMs may run at once, and how much memory they may have together. With no flag, show the limits and their use.\n" +
			"Past a limit a job waits its turn, and a start exits with 4 unless it has --queue. Lowering a limit ends no VM.",
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(optional[int]{&change.VMs, strconv.Atoi, "number"}, "vms", "run at most `N` VMs; 0 lifts the limit")
	cmd.Flags().Var(optional[int64]{&change.MemoryMiB, capacity.ParseMemory, "size"}, "memory", "give the running VMs at most this `SIZE` of memory together, such as 48G; 0 lifts the limit")
	format := addFormatFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, e *engine.Engine, _ []string) error {
		if change != (capacity.Change{}) {
			if err := e.SetLimits(ctx, change); err != nil {
				return err
			}
		}
		occupancy, err := e.Capacity()
		switch {
		case err != nil:
			return err
		case *format == formatJSON:
			return printJSON(a, occupancy)
		}
		return a.printCapacity(occupancy)
	})
	return cmd
}

func (a *app) printCapacity(occupancy capacity.Occupancy) error {
	vmLimit, memoryLimit := "none", "none"
	if occupancy.Limits.VMs != 0 {
		vmLimit = strconv.Itoa(occupancy.Limits.VMs)
	}
	if occupancy.Limits.MemoryMiB != 0 {
		memoryLimit = memoryCell(occupancy.Limits.MemoryMiB)
	}
	resources := [][]string{
		{"vms", strconv.Itoa(occupancy.Used.VMs), vmLimit},
		{"memory", memoryCell(occupancy.Used.MemoryMiB), memoryLimit},
	}
	asIs := func(row []string) []string { return row }
	if err := printList(a, formatTable, resources, "RESOURCE USED LIMIT", asIs); err != nil {
		return err
	}

	var vms [][]string
	for _, place := range occupancy.Places {
		state := "running"
		if place.Starting {
			state = "starting"
		}
		vms = append(vms, []string{place.Name, memoryCell(place.MemoryMiB), state})
	}
	for i, waiter := range occupancy.Waiting {
		vms = append(vms, []string{waiter.Name, memoryCell(waiter.MemoryMiB), fmt.Sprintf("waiting (number %d): %s", i+1, waiter.WaitingFor)})
	}
	if len(vms) == 0 {
		return nil
	}
	a.println("")
	return printList(a, formatTable, vms, "VM MEMORY STATE", asIs)
}

func memoryCell(mib int64) string { return size.Format(mib * size.MiB) }

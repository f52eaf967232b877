package github

import (
	"context"
	"fmt"
	"slices"

	"cocoon-macos/internal/event"
)

// takeOver follows the runners that an earlier process has left running, and removes whatever else it has left.
func (p *pool) takeOver(ctx context.Context) error {
	registered, err := p.ledger.Names()
	if err != nil {
		return err
	}
	vms, err := p.engine.List(ctx)
	if err != nil {
		return fmt.Errorf("cannot look for the VMs of an earlier start: %w", err)
	}
	adopted := map[string]bool{}
	for _, vm := range vms {
		// A damaged record shows no keeper.
		if vm.Keeper != p.keeper() && (vm.Keeper != "" || !slices.Contains(registered, vm.Name)) {
			continue
		}
		alive, err := p.engine.Adopt(ctx, vm.Name)
		if !alive {
			event.Noticef(ctx, "removing %s, which an earlier start has left", vm.Name)
			p.removeVM(ctx, vm.Name)
			continue
		}
		if err != nil {
			event.Warnf(ctx, "%s runs without a supervisor: %v", vm.Name, err)
		}
		event.Noticef(ctx, "taking over %s from an earlier start", vm.Name)
		adopted[vm.Name] = true
		in := &instance{name: vm.Name, vmid: vm.VMID, runnerState: runnerState{phase: running, hasVM: true, since: vm.Started}}
		p.change(func() {
			in.busy = p.listing.resume(vm.Name, vm.VMID)
			p.add(ctx, in, p.follow)
		})
	}
	for _, name := range registered {
		if !adopted[name] {
			p.tasks.Go(func() { p.deregister(name) })
		}
	}
	return nil
}

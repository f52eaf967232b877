// Package disk takes, restores and merges the states of a VM's disks: snapshots, compaction and commits.
package disk

import (
	"context"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
)

// Freeze returns the VM's disks as they are at one instant, in layers that will never
// change. A top that holds nothing stays, so an unchanged VM gains no layer.
func Freeze(ctx context.Context, vm *store.Locked) (store.Disks, error) {
	if vm.Running() {
		syncGuest(ctx, vm)
	}
	return freezeAsIs(ctx, vm)
}

// freezeAsIs is Freeze without the guest's sync. It seals the tops that it freezes, and refuses one that is cut short.
func freezeAsIs(ctx context.Context, vm *store.Locked) (store.Disks, error) {
	if err := vm.Store.CheckPresent(vm.Record, vm.Disks.Files()); err != nil {
		return nil, err
	}
	frozen, err := vm.Store.WrittenLayers(vm.Disks)
	if err != nil {
		return nil, err
	}
	before := vm.Disks
	if !vm.Running() {
		if err := vm.Store.Layers.CheckFrozen(frozenTops(before, frozen)...); err != nil {
			return nil, err
		}
		return frozen, addOverlays(ctx, vm, frozen)
	}
	if frozen, err = switchTops(ctx, vm, frozen); err != nil {
		return nil, err
	}
	return frozen, vm.Store.Layers.CheckFrozen(frozenTops(before, frozen)...)
}

// frozenTops lists those tops of the disks that are among the frozen layers.
func frozenTops(disks, frozen store.Disks) (tops []layer.Name) {
	for i, disk := range disks {
		if top := disk.Layers.Top(); slices.Contains(frozen[i].Layers, top) {
			tops = append(tops, top)
		}
	}
	return tops
}

// switchTops moves a running guest off the frozen layers, and returns those that are frozen in the end.
func switchTops(ctx context.Context, vm *store.Locked, frozen store.Disks) (store.Disks, error) {
	before := vm.Disks
	if err := addOverlays(ctx, vm, frozen); err != nil {
		return nil, err
	}
	// A top that stayed must have been empty until the switch. If one was written meanwhile, switch them all.
	written, err := vm.Store.WrittenLayers(vm.Disks)
	if err != nil {
		return nil, err
	}
	for i := range frozen {
		topStayed := vm.Disks[i].Layers.Top() == before[i].Layers.Top()
		if topStayed && len(written[i].Layers) > len(frozen[i].Layers) {
			frozen = slices.Clone(vm.Disks)
			return frozen, addOverlays(ctx, vm, frozen)
		}
	}
	return frozen, nil
}

// addOverlays puts a new top on each disk whose present top is among the frozen layers.
func addOverlays(ctx context.Context, vm *store.Locked, frozen store.Disks) error {
	work, err := vm.Store.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	next := vm.Record
	next.Disks = slices.Clone(vm.Disks)
	for i, disk := range vm.Disks {
		if disk.Layers.Top() != frozen[i].Layers.Top() {
			continue
		}
		// This also does most of the flush for which QEMU would pause a running guest.
		if err := state.Sync(vm.Store.Layers.Path(disk.Layers.Top())); err != nil {
			return err
		}
		if err := next.Disks[i].AddTop(work); err != nil {
			return err
		}
	}
	if next.Disks.Equal(vm.Disks) {
		return nil
	}
	// The record comes first. Until QEMU switches, it writes to the layer beneath an
	// empty top, so a kill in between loses nothing.
	if err := vm.Save(next); err != nil {
		return err
	}
	work.Done()
	return power.Reconcile(ctx, vm)
}

// WarnIfDeep warns of a disk with so many layers that it is slow.
func WarnIfDeep(ctx context.Context, r store.Record) {
	if depth := r.Disks.Depth(); depth >= layer.WarnDepth {
		event.Warnf(ctx, "vm %q has a disk of %d layers, which slows it (the limit is %d); %v", r.Name, depth, layer.MaxDepth, store.DepthRemedy())
	}
}

package power

import (
	"context"
	"errors"
	"fmt"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// ShareRAM returns a suspended VM's saved guest in the form that warm clones can share:
// RAM as a plain file, which each maps copy-on-write. The first call converts it.
func ShareRAM(ctx context.Context, vm *store.Locked) (*store.Saved, error) {
	if err := checkFiles(ctx, vm); err != nil {
		return nil, err
	}
	boot, err := chooseBoot(ctx, vm, spec.Start{Accel: spec.Auto})
	if err != nil {
		return nil, err
	}
	if vm.Saved.RAM != "" {
		// A clone that stays suspended would otherwise learn of damaged devices only at its start.
		if err := vm.Store.Layers.Verify(ctx, vm.Saved.Stream, nil); err != nil {
			return nil, damagedSave(ctx, vm, vm.Saved.Stream, err)
		}
		return vm.Saved, nil
	}
	event.Noticef(ctx, "preparing the RAM of vm %q for sharing; later warm clones skip this", vm.Name)
	work, err := vm.Store.Layers.Begin()
	if err != nil {
		return nil, err
	}
	defer work.End(ctx)
	scratch, err := work.Scratch()
	if err != nil {
		return nil, err
	}
	machine, err := describeMachine(ctx, vm, state.Machine(scratch), boot, network.Attachment{})
	if err != nil {
		return nil, err
	}
	fetchers, err := openFetchers(ctx, vm)
	if err != nil {
		return nil, err
	}
	defer fetchers.close()
	fetchers.serve(vm, &machine)
	next := vm.Record
	next.Saved, err = splitStream(ctx, vm, work, machine, state.Machine(scratch))
	if err != nil {
		return nil, fmt.Errorf("cannot prepare the RAM of vm %q for sharing: %w", vm.Name, err)
	}
	if err := vm.SaveAndFree(ctx, next); err != nil {
		return nil, err
	}
	work.Done()
	return vm.Saved, nil
}

// splitStream loads the guest into a QEMU whose RAM is a file, and saves the devices alone.
// The guest never runs there, so the disks do not change.
func splitStream(ctx context.Context, vm *store.Locked, work *layer.Work, machine qemu.Spec, folder state.Machine) (*store.Saved, error) {
	ramName, ram, err := work.Create(layer.RAM)
	if err != nil {
		return nil, err
	}
	defer ram.Close()
	if err := ram.Truncate(vm.Hardware.MemoryMiB * size.MiB); err != nil { // untouched pages stay holes
		return nil, err
	}
	machine.Incoming = true
	machine.Memory.File = relative(vm.Store, ram.Name())
	machine.Memory.Shared = true
	child, err := qemuProcess(vm, machine, folder)
	if err != nil {
		return nil, err
	}
	child.DieWithParent = true
	helper, err := child.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer helper.Kill()
	if err := loadGuest(ctx, vm, helper.Monitor, folder); err != nil {
		// Writing to a mapped file on a full disk ends QEMU with no message.
		if free, statErr := state.FreeSpace(vm.Store.Dir.Layers()); statErr == nil && free < spec.MinDiskSize {
			return nil, errors.New("no space left on the device")
		}
		return nil, err
	}
	saved := *vm.Saved
	saved.RAM = ramName
	if saved.Stream, err = saveStream(ctx, vm.Store, work, helper.Monitor, qemu.DevicesOnly); err != nil {
		return nil, err
	}
	if err := ram.Sync(); err != nil {
		return nil, err
	}
	return &saved, vm.Store.Layers.SealSaved(ctx, ramName)
}

package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// warm returns a suspended VM's saved guest in the form that clones can share: RAM
// as a plain file, which each maps copy-on-write. The first call converts it.
func (h *held) warm(ctx context.Context) (*Saved, error) {
	if h.Saved == nil {
		return nil, notSuspended(h.Name)
	}
	boot, err := h.chooseBoot(ctx, StartOptions{Accel: Auto})
	if err != nil || h.Saved.RAM != "" {
		return h.Saved, err
	}
	slog.Info(fmt.Sprintf("preparing the RAM of vm %q for sharing; later warm clones skip this", h.Name))
	work, err := h.m.Layers.Begin()
	if err != nil {
		return nil, err
	}
	defer work.End()
	scratch, err := work.Scratch()
	if err != nil {
		return nil, err
	}
	spec, err := h.spec(ctx, state.Machine(scratch), boot, network.Attachment{})
	if err != nil {
		return nil, err
	}
	next := h.Record
	if next.Saved, err = h.convert(ctx, work, spec, state.Machine(scratch)); err != nil {
		return nil, fmt.Errorf("cannot prepare the RAM of vm %q for sharing: %w", h.Name, err)
	}
	if err := h.replace(next); err != nil {
		return nil, err
	}
	work.Done()
	return h.Saved, nil
}

// convert loads the guest into a QEMU whose RAM is a file, and saves the rest again.
// The guest never runs there, so the disks do not change.
func (h *held) convert(ctx context.Context, work *layer.Work, spec qemu.Spec, folder state.Machine) (*Saved, error) {
	name, ram, err := work.Create(layer.RAM)
	if err != nil {
		return nil, err
	}
	defer ram.Close()
	if err := ram.Truncate(h.Hardware.MemoryMiB << 20); err != nil { // untouched pages stay holes
		return nil, err
	}
	spec.Incoming, spec.Memory.File, spec.Memory.Shared = true, h.m.relative(ram.Name()), true
	child, err := h.child(spec, folder)
	if err != nil {
		return nil, err
	}
	child.Tied = true
	helper, err := child.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer helper.Kill()
	if err := h.load(ctx, helper.Monitor, folder); err != nil {
		// Writing to a mapped file on a full disk ends QEMU without a word.
		if free, statErr := state.FreeSpace(h.m.Dir.Layers()); statErr == nil && free < minDiskSize {
			return nil, errors.New("no space left on the device")
		}
		return nil, err
	}
	saved := *h.Saved
	saved.RAM = name
	if saved.Stream, err = h.m.saveStream(ctx, work, helper.Monitor, qemu.DevicesOnly); err != nil {
		return nil, err
	}
	return &saved, ram.Sync()
}

package power

import (
	"context"
	"errors"
	"fmt"
	"os"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// resumeError is a refusal of saved RAM.
type resumeError struct {
	error
	reason error
}

func (e resumeError) Unwrap() error { return e.error }

func cannotResume(name string, reason error) error {
	remedy := vocab.Stop.On(name).With(vocab.Force, "")
	return resumeError{fault.Conflict.Errorf("vm %q cannot resume, since %w; %s discards its RAM, and it then boots cold", name, reason, remedy), reason}
}

// damagedSave is the error for a file of saved RAM that has failed its check.
func damagedSave(ctx context.Context, vm *store.Locked, file layer.Name, reason error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return cannotResume(vm.Name, fmt.Errorf("its saved RAM in %s is damaged (%w)", file, reason))
}

// checkFiles refuses to give QEMU a damaged layer, or damaged shared RAM. A stream is checked as it loads.
func checkFiles(ctx context.Context, vm *store.Locked) error {
	if err := vm.Store.CheckDisks(vm.Record); err != nil {
		return err
	}
	if vm.Saved == nil || vm.Saved.RAM == "" {
		return nil
	}
	if err := vm.Store.Layers.CheckShared(ctx, vm.Saved.RAM); err != nil {
		return damagedSave(ctx, vm, vm.Saved.RAM, err)
	}
	return nil
}

// checkResumable refuses to put saved RAM on anything but what it left.
func checkResumable(vm *store.Locked, now supervisor.Boot, o spec.Start) error {
	disks, err := vm.Store.WrittenLayers(vm.Disks)
	if err != nil {
		return err
	}
	if reason := whatChanged(vm.Saved, now, disks, o); reason != nil {
		return cannotResume(vm.Name, reason)
	}
	for _, file := range vm.Saved.Files() {
		info, err := os.Stat(vm.Store.Layers.Path(file))
		if err != nil || file == vm.Saved.RAM && info.Size() != vm.Hardware.MemoryMiB*size.MiB {
			return cannotResume(vm.Name, errors.New("its saved RAM is missing or cut short"))
		}
	}
	return nil
}

// whatChanged returns the first way in which a start would differ from what the guest was suspended with, or nil.
// The rest is QEMU's to refuse. It asks KVM for the saved TSC rate, and takes the firmware's content from the saved guest.
func whatChanged(saved *store.Saved, now supervisor.Boot, disks store.Disks, o spec.Start) error {
	was := saved.Boot
	switch {
	case o.ShowPicker || o.BootArgs != "":
		return vocab.Errorf("%s and %s need a boot", spec.ShowPicker.Name, spec.BootArgs.Name)
	case now.Accel != was.Accel:
		return vocab.Errorf("it was suspended under %s, not %s", was.Accel, now.Accel)
	case now.CPU != was.CPU:
		return errors.New("it was suspended with another CPU model")
	case now.Loader != was.Loader:
		return errors.New("its loader has changed")
	case !disks.Equal(saved.Disks):
		return errors.New("its disks have changed")
	}
	return nil
}

// loadGuest reads the saved guest into a QEMU that waits for it, and whose log is in folder.
func loadGuest(ctx context.Context, vm *store.Locked, monitor *qemu.Monitor, folder state.Machine) error {
	build, err := monitor.Build(ctx)
	if err != nil {
		return err
	}
	if was := vm.Saved.QEMU; build.Machine != was.Machine {
		return cannotResume(vm.Name, vocab.Errorf("it was suspended by QEMU %.40s (%s), and this is QEMU %s (%s)", was.Version, was.Machine, build.Version, build.Machine))
	}
	stream, err := vm.Store.Layers.OpenStream(vm.Saved.Stream)
	if err != nil {
		return damagedSave(ctx, vm, vm.Saved.Stream, err)
	}
	defer stream.Close()
	contents := qemu.Everything
	if vm.Saved.RAM != "" {
		contents = qemu.DevicesOnly
	}
	err = monitor.Load(ctx, stream, contents)
	var damage layer.StreamError
	if errors.As(err, &damage) {
		return damagedSave(ctx, vm, vm.Saved.Stream, damage)
	}
	if errors.Is(err, qemu.ErrClosed) {
		return cannotResume(vm.Name, errors.New("QEMU could not load it: "+qemu.LastError(folder.Path(state.QEMULog))))
	}
	if err != nil || vm.Net.Mode != network.User {
		return err
	}
	return monitor.DropSpareSlirp(ctx)
}

// resume lets the saved guest go on. The record drops the RAM before the guest can
// write a byte, so that RAM never meets a changed disk.
func resume(ctx context.Context, vm *store.Locked) error {
	savedFiles := vm.Saved.Files()
	err := access.WithMonitor(ctx, vm.Store, vm.Name, func(monitor *qemu.Monitor) error { return loadGuest(ctx, vm, monitor, vm.Folder) })
	if err != nil {
		return err
	}
	next := vm.Record
	next.Saved = nil
	if err := vm.Save(next); err != nil && vm.Saved != nil {
		return err
	}
	// From here the guest exists only in QEMU, so nothing may make the caller undo the start.
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if err := Reconcile(ctx, vm); err != nil {
		event.Warnf(ctx, "vm %q is loaded but has not gone on (%v); try %s again", vm.Name, err, vocab.Start)
	}
	vm.Store.Layers.Drop(ctx, savedFiles)
	return nil
}

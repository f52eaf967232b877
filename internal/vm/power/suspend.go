package power

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// saveLimit is enough for 256 GiB of RAM on a disk that writes 10 MiB/s.
const saveLimit = 8 * time.Hour

// Suspend saves a running guest and ends QEMU. If it fails, the guest runs on.
// A suspended VM is no error.
func Suspend(ctx context.Context, s *store.Store, name string) error {
	vm, err := Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	switch {
	case vm.Saved != nil:
		return nil
	case !vm.Hardware.Suspendable:
		return fault.Conflict.Errorf("vm %q was not made with %s; stop it, run %s, and start it again", name, spec.Suspendable.Name, vocab.Set.With(spec.Suspendable.Name, ""))
	case vm.Installer != nil:
		return fault.Conflict.Errorf("vm %q has install media attached; stop it and run %s first", name, vocab.Set.With(spec.Installer.Name, spec.None))
	}
	err = withoutMounts(ctx, vm, func() error {
		syncBeforeSuspend(ctx, vm)
		return access.WithMonitor(ctx, s, name, func(monitor *qemu.Monitor) error { return saveGuest(ctx, vm, monitor) })
	})
	// The record now says which it is to be: QEMU ends, or the guest goes on.
	undo, cancel := wait.ForUndo(ctx)
	defer cancel()
	if reconcileErr := Reconcile(undo, vm); reconcileErr != nil {
		return errors.Join(err, reconcileErr)
	}
	if err != nil && vm.Running() {
		return fmt.Errorf("vm %q was not suspended, and runs on: %w", name, err)
	}
	return err
}

// syncBeforeSuspend makes the disks whole without the RAM, for a cold boot from them. A resume does not need that.
func syncBeforeSuspend(ctx context.Context, vm *store.Locked) {
	if !vm.Running() {
		return
	}
	if err := access.Sync(ctx, vm); err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "vm %q did not sync, so without its RAM it would boot as after a power cut: %v", vm.Name, err)
	}
}

func saveGuest(ctx context.Context, vm *store.Locked, monitor *qemu.Monitor) error {
	status, err := monitor.Status(ctx)
	if err != nil {
		return err
	}
	if status == qemu.IOError {
		return fault.Conflict.Errorf("it is paused because the host's disk is full, or its image has not arrived")
	}
	work, err := vm.Store.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	run := vm.Store.Run(vm.Name)
	saved := &store.Saved{At: time.Now().UTC(), Boot: run.Boot, IP: run.IP}
	if saved.QEMU, err = monitor.Build(ctx); err != nil {
		return err
	}
	// A viewer's release of a key would come too late, and the guest would resume with that key down.
	if err := monitor.ReleaseKeys(ctx); err != nil {
		return err
	}
	if err := monitor.Pause(ctx); err != nil {
		return err
	}
	if saved.Stream, err = saveStream(ctx, vm.Store, work, monitor, qemu.Everything); err != nil {
		return err
	}
	if saved.Disks, err = vm.Store.WrittenLayers(vm.Disks); err != nil {
		return err
	}
	if !vm.Running() { // a forced stop needs no lock, and leaves no saved RAM
		return fault.Conflict.Errorf("vm %q was not suspended, since its QEMU has ended", vm.Name)
	}
	next := vm.Record
	next.Saved = saved
	if err := vm.Save(next); err != nil {
		return err
	}
	work.Done()
	return nil
}

func saveStream(ctx context.Context, s *store.Store, work *layer.Work, monitor *qemu.Monitor, contents qemu.Contents) (layer.Name, error) {
	name, file, err := work.Create(layer.Stream)
	if err != nil {
		return "", err
	}
	defer file.Close()
	ctx, stop := monitor.Watch(ctx, saveLimit, "QEMU to write the guest's RAM")
	defer stop()
	if err := monitor.Save(ctx, file, contents); err != nil {
		return "", err
	}
	if err := file.Sync(); err != nil {
		return "", err
	}
	if err := state.Sync(s.Dir.Layers()); err != nil {
		return "", err
	}
	return name, s.Layers.SealSaved(ctx, name)
}

package power

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// forcedUnmountTimeout is how long a guest gets to let go of a folder that is taken from it anyway.
const forcedUnmountTimeout = 15 * time.Second

// checkMountFolders refuses to start a VM that has lost a folder, rather than let it run without.
func checkMountFolders(vm *store.Locked) error {
	for _, m := range vm.Mounts {
		folder, err := mount.OpenFolder(m.Host)
		if err != nil {
			return fault.Conflict.Errorf("vm %q mounts %s, but %w; bring the folder back, or drop the mount with %s", vm.Name, m.Guest, err, vocab.Unmount.On(vm.Name))
		}
		_ = folder.Close()
	}
	return nil
}

// changeMounts is ChangeNetwork for a running VM whose mounts change. The guest unmounts before the record
// changes, and mounts after it. If this process is killed in between, the supervisor has it mount what the record lists.
func changeMounts(ctx context.Context, vm *store.Locked, old, next spec.Config, save func() error) error {
	for _, added := range mount.Without(next.Mounts, old.Mounts) {
		folder, err := mount.OpenFolder(added.Host)
		if err != nil {
			return err
		}
		_ = folder.Close()
	}
	mounter, err := access.NewMounter(ctx, vm.Store, vm.Name, nil)
	if err != nil {
		return err
	}
	defer mounter.Close()
	before := vm.Record
	err = supervisor.Change(ctx, vm.Folder, portsOf(next), func() error {
		supervisor.ForgetMounted(vm.Folder)
		if err := mounter.Unmount(ctx, mount.Without(old.Mounts, next.Mounts), false); err != nil {
			return explainBusy(vm.Name, err)
		}
		return save()
	})
	if err == nil {
		err = mounter.Mount(ctx, next.Mounts)
	}
	if err != nil {
		undoMounts(ctx, vm, mounter, before)
	}
	return err
}

func explainBusy(name string, err error) error {
	if errors.Is(err, guest.ErrBusy) {
		return vocab.Errorf("%w; end that program, or use %s", err, vocab.Unmount.On(name).With(vocab.Force, ""))
	}
	return err
}

// undoMounts gives a VM its earlier record again, and the guest the mounts in it.
func undoMounts(ctx context.Context, vm *store.Locked, mounter *access.Mounter, before store.Record) {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	_ = mounter.Unmount(ctx, mount.Without(vm.Mounts, before.Mounts), true) // what this leaves, Mount removes
	err := supervisor.Change(ctx, vm.Folder, portsOf(before.Config), func() error { return vm.Save(before) })
	if err == nil {
		err = mounter.Mount(ctx, before.Mounts)
	}
	if err != nil {
		event.Warnf(ctx, "could not give vm %q its earlier mounts again: %v", vm.Name, err)
	}
}

// RevokeMount takes a folder from a running guest, even one that is using it or does not answer.
func RevokeMount(ctx context.Context, vm *store.Locked, revoked mount.Mount) error {
	if err := reviveSupervisor(ctx, vm); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeoutCause(ctx, forcedUnmountTimeout, fault.Timeout.Errorf("it did not answer within %s", forcedUnmountTimeout))
	defer cancel()
	mounter, guestErr := access.NewMounter(bounded, vm.Store, vm.Name, nil)
	if guestErr == nil {
		defer mounter.Close()
	}
	gone := []mount.Mount{revoked}
	kept := mount.Without(vm.Mounts, gone)
	return supervisor.Change(ctx, vm.Folder, portsOf(vm.Config), func() error {
		if guestErr == nil && mounter.Unmount(bounded, gone, false) != nil { // the first try writes its caches out
			guestErr = mounter.Unmount(bounded, gone, true)
		}
		if guestErr != nil {
			event.Warnf(ctx, "the guest has not unmounted %s, so programs that use it will hang: %v", revoked.Guest, guestErr)
		}
		next := vm.Record
		next.Mounts = kept
		return vm.Save(next)
	})
}

// withoutMounts calls save while the guest has nothing mounted, so that no mount lingers in saved RAM.
// If the guest runs on afterwards, it mounts its folders again, also if this process is killed.
func withoutMounts(ctx context.Context, vm *store.Locked, save func() error) error {
	if len(vm.Mounts) == 0 || !vm.Running() {
		return save()
	}
	if err := reviveSupervisor(ctx, vm); err != nil {
		return err
	}
	mounter, err := access.NewMounter(ctx, vm.Store, vm.Name, nil)
	if err != nil {
		return fmt.Errorf("it must first unmount its folders: %w", err)
	}
	defer mounter.Close()
	return supervisor.Change(ctx, vm.Folder, portsOf(vm.Config), func() error {
		if err := mounter.Unmount(ctx, vm.Mounts, false); err != nil {
			return explainBusy(vm.Name, err)
		}
		return save()
	})
}

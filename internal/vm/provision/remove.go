package provision

import (
	"context"
	"errors"
	"os"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// Remove ends a VM at once and removes it with its network. A missing one is no error.
// With force it also removes one that is broken, or whose network will not tear down.
func Remove(ctx context.Context, s *store.Store, name string, force bool) error {
	_, err := s.Read(name)
	switch {
	case errors.Is(err, store.ErrMissing) && spec.IsName(name):
		if err := s.CheckNotUpstream(name); err != nil {
			return err
		}
	case err == nil || force:
		power.InterruptShutdown(ctx, s, name)
	}
	return removeIf(ctx, s, name, force, func(store.Record) bool { return true })
}

// RemoveInstance is a forced Remove of the VM with this vmid, never of a later one with its name.
func RemoveInstance(ctx context.Context, s *store.Store, name, vmid string) error {
	return removeIf(ctx, s, name, true, func(r store.Record) bool { return r.VMID == vmid })
}

func removeIf(ctx context.Context, s *store.Store, name string, force bool, matches func(store.Record) bool) error {
	vm, err := s.Lock(ctx, name)
	if errors.Is(err, store.ErrMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	defer vm.Unlock()
	record, recordErr := s.Read(name)
	switch {
	case errors.Is(recordErr, store.ErrMissing):
		return os.RemoveAll(string(vm.Folder)) // what a killed create or remove left
	case !matches(record):
		return nil
	case recordErr != nil && !force:
		return recordErr
	case recordErr != nil:
		event.Noticef(ctx, "%s frees the disks and the network of a VM whose record could not be used", vocab.Collect)
		return RemoveLocked(ctx, vm, force)
	}
	vm.Record = record
	if vm.Running() && !vm.Temporary() { // a job's VM has its finisher already
		watching := finisher.TryStart(ctx, vm, nil)
		defer watching.Dismiss()
	}
	return RemoveLocked(ctx, vm, force)
}

// RemoveLocked is Remove for a caller that holds the lock. It frees only what vm's record names.
func RemoveLocked(ctx context.Context, vm *store.Locked, force bool) error {
	if err := power.Halt(ctx, vm, syscall.SIGKILL); err != nil {
		return err
	}
	if err := detachNetwork(ctx, vm, force); err != nil {
		return err
	}
	if err := state.Remove(vm.Folder.Path(state.Record)); err != nil {
		return err
	}
	vm.Store.Layers.Drop(ctx, vm.Files())
	return os.RemoveAll(string(vm.Folder))
}

func detachNetwork(ctx context.Context, vm *store.Locked, force bool) error {
	if vm.VMID == "" {
		return nil
	}
	err := network.Detach(ctx, vm.Store.Dir, vm.VMID)
	if err == nil {
		return nil
	}
	if !force {
		return vocab.Errorf("the network of vm %q will not tear down (%w); %s removes the VM and leaves that to %s", vm.Name, err, vocab.Force, vocab.Collect)
	}
	event.Warnf(ctx, "the network of vm %q did not tear down (%v); %s tries again", vm.Name, err, vocab.Collect)
	return nil
}

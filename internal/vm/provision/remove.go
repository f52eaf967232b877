package provision

import (
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// Removal removes VMs, and frees their layers together at the end. To free a layer takes
// a reading of every record, which with thousands of VMs is most of a removal's time.
type Removal struct {
	store *store.Store
	files []layer.Name // of the VMs removed so far
}

// BeginRemoval returns a Removal, which the caller must End.
func BeginRemoval(s *store.Store) *Removal { return &Removal{store: s} }

// End frees the layers that only the removed VMs needed, also after a cancellation.
func (r *Removal) End(ctx context.Context) { r.store.Layers.Drop(ctx, r.files) }

// Remove is a Removal of one VM, which says nothing of a missing one.
func Remove(ctx context.Context, s *store.Store, name string, force bool) error {
	removal := BeginRemoval(s)
	defer removal.End(ctx)
	_, err := removal.removeNamed(ctx, name, force)
	return err
}

// RemoveInstance is a forced Remove of the VM with this vmid, never of a later one with its name.
func RemoveInstance(ctx context.Context, s *store.Store, name, vmid string) error {
	return removeIf(ctx, s, name, func(r store.Record) bool { return r.VMID == vmid })
}

// RemoveTemporary is RemoveInstance for a job's VM whose owner has gone. The job may have kept
// its VM since the caller read the record, and then the VM stays.
func RemoveTemporary(ctx context.Context, s *store.Store, name, vmid string) error {
	return removeIf(ctx, s, name, func(r store.Record) bool { return r.VMID == vmid && r.Temporary() })
}

// removeIf is a forced Remove of a VM whose record, read under its lock, meets a condition.
func removeIf(ctx context.Context, s *store.Store, name string, condition func(store.Record) bool) error {
	vm, err := s.Lock(ctx, name)
	if errors.Is(err, store.ErrMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	defer vm.Unlock()
	if record, err := s.Read(name); !condition(record) && !errors.Is(err, store.ErrMissing) {
		return nil
	}
	removal := BeginRemoval(s)
	defer removal.End(ctx)
	return removal.removeStored(ctx, vm, true)
}

// RemoveLocked is Remove for a caller that holds the lock. It frees only what vm's record names.
func RemoveLocked(ctx context.Context, vm *store.Locked, force bool) error {
	removal := BeginRemoval(vm.Store)
	defer removal.End(ctx)
	return removal.removeLocked(ctx, vm, force)
}

// Remove ends a VM at once and removes it with its network. A missing one is a notice, and no error.
// With force it also removes one that is broken, or whose network will not tear down,
// and cuts the power without waiting for another command's work on the VM.
func (r *Removal) Remove(ctx context.Context, name string, force bool) error {
	found, err := r.removeNamed(ctx, name, force)
	if !found && err == nil {
		event.Noticef(ctx, "nothing was removed: vm %q not found", name)
	}
	return err
}

func (r *Removal) removeNamed(ctx context.Context, name string, force bool) (found bool, err error) {
	_, err = r.store.Read(name)
	if errors.Is(err, store.ErrMissing) && spec.IsName(name) {
		if err := r.store.CheckNotUpstream(name); err != nil {
			return false, err
		}
	}
	vm, err := power.LockToRemove(ctx, r.store, name, force)
	if errors.Is(err, store.ErrMissing) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer vm.Unlock()
	_, err = r.store.Read(name) // the holder of the lock may have made or removed it
	return !errors.Is(err, store.ErrMissing), r.removeStored(ctx, vm, force)
}

// removeStored removes whatever is stored under a locked name.
func (r *Removal) removeStored(ctx context.Context, vm *store.Locked, force bool) error {
	record, recordErr := r.store.Read(vm.Name)
	switch {
	case errors.Is(recordErr, store.ErrMissing):
		return os.RemoveAll(string(vm.Folder)) // what a killed create or remove left
	case recordErr != nil && !force:
		return recordErr
	case recordErr != nil:
		event.Noticef(ctx, "%s frees the disks and the network of a VM whose record could not be used", vocab.Collect)
		return r.removeLocked(ctx, vm, force)
	}
	vm.Record = record
	if vm.Running() && !vm.Temporary() { // a job's VM has its finisher already
		watching := finisher.TryStart(ctx, vm, nil)
		defer watching.Dismiss()
	}
	return r.removeLocked(ctx, vm, force)
}

func (r *Removal) removeLocked(ctx context.Context, vm *store.Locked, force bool) error {
	if err := power.Kill(ctx, vm); err != nil {
		return err
	}
	if err := detachNetwork(ctx, vm, force); err != nil {
		return err
	}
	if err := state.Remove(vm.Folder.Path(state.Record)); err != nil {
		return err
	}
	r.files = append(r.files, vm.Files()...)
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

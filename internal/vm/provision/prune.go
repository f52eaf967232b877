package provision

import (
	"context"
	"errors"
	"reflect"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// Prunable lists the VMs that Prune may remove: those that are stopped, and that no program keeps or is starting.
func Prunable(ctx context.Context, s *store.Store) ([]spec.Status, error) {
	vms, err := status.List(ctx, s)
	if err != nil {
		return nil, err
	}
	var prunable []spec.Status
	for _, vm := range vms {
		if vm.State != spec.Stopped || vm.Error != "" || vm.Keeper != "" {
			continue
		}
		if record, err := s.Read(vm.Name); err != nil || record.Temporary() {
			continue
		}
		starting, err := power.Capacity(s).IsStarting(vm.Name) // a start holds no lock while it waits for a place
		if err != nil {
			return nil, err
		}
		if !starting {
			prunable = append(prunable, vm)
		}
	}
	return prunable, nil
}

// Prune removes those of the Prunable vms that are still as they were listed, and returns them.
// It warns of each that it spares, and goes on after one that it cannot remove.
func Prune(ctx context.Context, s *store.Store, vms []spec.Status) (removed []spec.Status, err error) {
	removal := BeginRemoval(s)
	defer removal.End(ctx)
	var failures []error
	for _, listed := range vms {
		if ctx.Err() != nil {
			return removed, context.Cause(ctx)
		}
		done, err := removal.removeIfUnchanged(ctx, listed)
		if done {
			removed = append(removed, listed)
		}
		failures = append(failures, err)
	}
	return removed, errors.Join(failures...)
}

func (r *Removal) removeIfUnchanged(ctx context.Context, listed spec.Status) (removed bool, err error) {
	vm, err := power.Acquire(ctx, r.store, listed.Name)
	if errors.Is(err, store.ErrMissing) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer vm.Unlock()
	change, err := changeSince(vm, listed)
	if err != nil {
		return false, err
	}
	if change != "" {
		event.Warnf(ctx, "vm %q is kept, since %s", vm.Name, change)
		return false, nil
	}
	err = r.removeLocked(ctx, vm, false)
	return err == nil, err
}

// changeSince says how a VM differs from what was listed, or returns "".
func changeSince(vm *store.Locked, listed spec.Status) (string, error) {
	now := status.Describe(vm.Store, vm.Record)
	switch {
	case now.VMID != listed.VMID:
		return "the name now belongs to another VM", nil
	case now.State != spec.Stopped:
		return "it is now " + string(now.State), nil
	case !reflect.DeepEqual(now, listed):
		return "it has run or changed meanwhile", nil
	}
	starting, err := power.Capacity(vm.Store).IsStarting(vm.Name)
	if err != nil || !starting {
		return "", err
	}
	return "a start of it waits for a place", nil
}

package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Sweep removes folders without a record, temporary VMs whose owner is gone, starts that
// no supervisor saw through, open ports, and networks without a VM. It goes on after a failure.
func Sweep(ctx context.Context, s *store.Store, dryRun bool) ([]state.Garbage, error) {
	names, err := s.Names()
	failures := []error{err}
	var swept []state.Garbage
	for _, name := range names {
		garbage, err := sweepVM(ctx, s, name, dryRun)
		swept = append(swept, garbage...)
		failures = append(failures, err)
	}
	orphans, err := orphanNetworks(s)
	failures = append(failures, err)
	for _, vmid := range orphans {
		if !dryRun {
			if err := network.Detach(ctx, s.Dir, vmid); err != nil {
				failures = append(failures, fmt.Errorf("the network of a removed VM (%s) will not tear down: %w", vmid, err))
				continue
			}
		}
		swept = append(swept, state.Garbage{Path: "network " + vmid})
	}
	return swept, errors.Join(failures...)
}

func sweepVM(ctx context.Context, s *store.Store, name string, dryRun bool) ([]state.Garbage, error) {
	record, err := s.Read(name)
	switch {
	case errors.Is(err, store.ErrMissing) && spec.IsName(name):
		return sweepFolder(s, name, dryRun)
	case err != nil:
		return nil, nil
	case !record.OwnerGone() || s.Dir.Held(store.JobLock(record.VMID)):
		return sweepRun(ctx, s, name, dryRun)
	}
	folder := string(s.Dir.Machine(name))
	garbage := []state.Garbage{{Path: folder, Size: state.DiskUsage(folder)}}
	if dryRun {
		return garbage, nil
	}
	return garbage, provision.RemoveTemporary(ctx, s, name, record.VMID)
}

// sweepFolder removes a VM's folder that has no record.
func sweepFolder(s *store.Store, name string, dryRun bool) ([]state.Garbage, error) {
	vm, err := s.TryLock(name)
	if errors.Is(err, state.ErrBusy) { // it is being made or removed
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer vm.Unlock()
	if !errors.Is(vm.Load(), store.ErrMissing) {
		return nil, nil
	}
	garbage, err := state.Discard(string(vm.Folder), dryRun)
	return []state.Garbage{garbage}, err
}

// sweepRun does for a VM what its supervisor, or a command, would have done had it lived.
func sweepRun(ctx context.Context, s *store.Store, name string, dryRun bool) ([]state.Garbage, error) {
	if !s.HasPendingSecrets(name) && len(supervisor.Leftovers(s.Dir.Machine(name))) == 0 {
		return nil, nil
	}
	vm, err := s.TryLock(name)
	if errors.Is(err, state.ErrBusy) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer vm.Unlock()
	err = vm.Load()
	if errors.Is(err, store.ErrMissing) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	run := s.Run(name)
	supervised := run.Supervisor.Alive()
	if !dryRun {
		vm.DropUnusedSecrets(ctx)
	}
	if !dryRun && !supervised {
		if err := power.Reconcile(ctx, vm); err != nil {
			return nil, err
		}
	}
	if run.QEMU.Alive() || supervised {
		return nil, nil
	}
	return sweepEndedRun(ctx, vm, dryRun)
}

// sweepEndedRun removes the files of a run whose end no supervisor saw.
func sweepEndedRun(ctx context.Context, vm *store.Locked, dryRun bool) (swept []state.Garbage, err error) {
	for _, path := range supervisor.Leftovers(vm.Folder) {
		garbage, failure := state.Discard(path, dryRun)
		swept = append(swept, garbage)
		err = errors.Join(err, failure)
	}
	if err != nil || dryRun {
		return swept, err
	}
	return swept, power.Halt(ctx, vm, syscall.SIGKILL) // sets its link down, and records the end
}

// orphanNetworks lists the networks that no VM has. A vmid is never used again, so they stay orphans.
func orphanNetworks(s *store.Store) (orphans []string, err error) {
	err = s.Dir.Exclusively(func() error {
		attached, err := network.Attached(s.Dir)
		if err != nil || len(attached) == 0 {
			return err
		}
		inUse, err := s.Dir.Leased()
		if err != nil {
			return err
		}
		records, err := s.Records()
		if err != nil {
			return err
		}
		for _, record := range records {
			inUse = append(inUse, record.VMID)
		}
		orphans = slices.DeleteFunc(attached, func(vmid string) bool { return slices.Contains(inUse, vmid) })
		return nil
	})
	return orphans, err
}

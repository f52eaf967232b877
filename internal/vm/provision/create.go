// Package provision makes, changes and removes VMs: create, clone, run, set and remove.
package provision

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// Create makes a VM and does not boot it. A display belongs to one start, so vnc is only checked.
func Create(ctx context.Context, s *store.Store, request Request, vnc *spec.VNC) (spec.Status, error) {
	d, err := plan(ctx, s, request, spec.Start{VNC: vnc})
	if err != nil {
		return spec.Status{}, err
	}
	vm, err := create(ctx, s, d)
	if err != nil {
		return spec.Status{}, err
	}
	defer vm.unlock()
	power.WarnUnusedVNC(ctx, vnc)
	return status.Describe(s, vm.Record), nil
}

// newVM is a VM that has just been made, and is still locked.
type newVM struct {
	*store.Locked
	finisher *finisher.Finisher // nil unless the VM is to be kept only if it starts
}

func (vm newVM) unlock() {
	vm.finisher.Dismiss()
	vm.Unlock()
}

// create stores a draft. One that must start has its finisher from before it exists.
func create(ctx context.Context, s *store.Store, d *draft) (newVM, error) {
	work, err := s.Layers.Begin()
	if err != nil {
		return newVM{}, err
	}
	defer work.End(ctx)
	// This can take as long as a pull, so it holds no lock on the name.
	if err := makeFiles(ctx, s, work, d); err != nil {
		return newVM{}, err
	}
	locked, err := s.Lock(ctx, d.Name)
	if err != nil {
		return newVM{}, err
	}
	vm := newVM{Locked: locked}
	err = checkNameFree(s, d.Name)
	if err == nil && d.mustStart {
		vm.finisher, err = finisher.Start(ctx, s, d.Record, nil)
	}
	if err == nil {
		err = writeVM(ctx, locked, work, d)
	}
	if err != nil {
		vm.unlock()
		return newVM{}, err
	}
	work.Done()
	disk.WarnIfDeep(ctx, vm.Record)
	return vm, nil
}

// writeVM gives the draft its identity and network, and writes its record last.
func writeVM(ctx context.Context, vm *store.Locked, work *layer.Work, d *draft) (err error) {
	s := vm.Store
	if !d.hasIdentity {
		identity, claim, err := claimIdentity(s, d.spec.Resources.Model)
		if err != nil {
			return err
		}
		defer claim.Unlock()
		d.Hardware.Identity = identity
	}
	if err := work.Lease.Keep(d.VMID); err != nil { // keeps gc from the network
		return err
	}
	vm.Record = d.Record
	defer func() {
		if err != nil {
			undoCreate(ctx, vm)
		}
	}()
	if _, err := network.Attach(ctx, s.Dir, d.VMID, d.Net, d.Hardware.Identity.MAC()); err != nil {
		return err
	}
	if err := os.RemoveAll(string(vm.Folder)); err != nil { // what a killed create or remove left
		return err
	}
	if err := os.Mkdir(string(vm.Folder), 0o700); err != nil {
		return err
	}
	if err := state.Sync(s.Dir.Machines()); err != nil {
		return err
	}
	if err := vm.WriteSecrets(d.spec.Secrets); err != nil {
		return err
	}
	if err := vm.WriteImageHistory(d.history); err != nil {
		return err
	}
	if len(d.resolvedNames) > 0 {
		if err := os.WriteFile(vm.Folder.Path(state.ResolvedNames), d.resolvedNames, 0o600); err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	d.Created = time.Now().UTC()
	return vm.Save(d.Record)
}

// claimIdentity draws an identity that no VM has. The lock keeps it until the record is written.
// There are so few serial numbers that a thousand VMs would most likely share one.
func claimIdentity(s *store.Store, model string) (opencore.Identity, *state.Lock, error) {
	for {
		identity, err := opencore.NewIdentity(model)
		if err != nil {
			return identity, nil, err
		}
		claim, err := s.Dir.TryLock("serial-" + identity.Serial)
		if errors.Is(err, state.ErrBusy) {
			continue
		}
		if err != nil {
			return identity, nil, err
		}
		records, _ := s.Records() // a broken VM must not block new ones
		if !slices.ContainsFunc(records, func(r store.Record) bool { return r.Hardware.Identity.Serial == identity.Serial }) {
			return identity, claim, nil
		}
		claim.Unlock()
	}
}

func undoCreate(ctx context.Context, vm *store.Locked) (removed bool) {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if err := RemoveLocked(ctx, vm, true); err != nil {
		event.Warnf(ctx, "could not remove vm %q again: %v", vm.Name, err)
		return false
	}
	return true
}

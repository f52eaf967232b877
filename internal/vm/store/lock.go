package store

import (
	"context"
	"fmt"
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// JobLock is the state.FinishingLock of a job. No verb waits for it, since a job's VM is open to them.
func JobLock(vmid string) string { return "job-" + vmid }

// Locked is a VM whose lock this process holds. Only a locked VM is changed.
type Locked struct {
	Store  *Store
	Folder state.Machine
	Lock   *state.Lock
	Record // only its Name, until it is read or saved
}

// Lock takes the lock of a name, whether or not a VM has it. It lets the finisher of a killed command go first.
// It fails if the name belongs to another VM than ctx is Expecting.
func (s *Store) Lock(ctx context.Context, name string) (*Locked, error) {
	for {
		vm, err := s.LockAsFinisher(ctx, name)
		if err != nil {
			return nil, err
		}
		if !s.Dir.Held(state.FinishingLock(name)) {
			if err := s.CheckExpected(ctx, name); err != nil {
				vm.Unlock()
				return nil, err
			}
			return vm, nil
		}
		vm.Unlock()
		if err := s.Dir.Await(ctx, state.FinishingLock(name)); err != nil {
			return nil, err
		}
	}
}

// LockAsFinisher is Lock for the process that the others wait for.
func (s *Store) LockAsFinisher(ctx context.Context, name string) (*Locked, error) {
	if !spec.IsName(name) || !s.Dir.Exists() {
		return nil, notFound(name)
	}
	if err := s.Dir.Init(); err != nil { // a copy of the directory may lack its empty folders
		return nil, err
	}
	lock, err := s.Dir.Lock(ctx, state.MachineLock(name))
	if err != nil {
		return nil, err
	}
	return s.locked(name, lock), nil
}

// TryLock is Lock that fails with state.ErrBusy rather than wait.
func (s *Store) TryLock(name string) (*Locked, error) {
	lock, err := s.Dir.TryLock(state.MachineLock(name))
	if err != nil {
		return nil, err
	}
	return s.locked(name, lock), nil
}

func (s *Store) locked(name string, lock *state.Lock) *Locked {
	return &Locked{Store: s, Folder: s.Dir.Machine(name), Lock: lock, Record: Record{Name: name}}
}

// Unlock releases the VM. A second call does nothing.
func (vm *Locked) Unlock() { vm.Lock.Unlock() }

// Load reads the VM's record, as far as Read does.
func (vm *Locked) Load() error {
	record, err := vm.Store.Read(vm.Name)
	record.Name = vm.Name
	vm.Record = record
	return err
}

// Save replaces the record. Afterwards vm has whichever one is on disk.
func (vm *Locked) Save(record Record) error {
	record.Version = recordVersion
	err := state.WriteRecord(vm.Store.Dir, vm.Folder.Path(state.Record), record)
	if err == nil {
		vm.Record = record
		return nil
	}
	if stored, readErr := vm.Store.Read(vm.Name); readErr == nil {
		vm.Record = stored
	}
	return fmt.Errorf("cannot write the record of vm %q: %w", vm.Name, err)
}

// SaveAndFree is Save, after which it frees the files that only the old record needed.
func (vm *Locked) SaveAndFree(ctx context.Context, record Record) error {
	kept := record.Files()
	unneeded := slices.DeleteFunc(vm.Files(), func(file layer.Name) bool { return slices.Contains(kept, file) })
	if err := vm.Save(record); err != nil {
		return err
	}
	vm.Store.Layers.Drop(ctx, unneeded)
	return nil
}

// Running reports whether the VM's QEMU runs.
func (vm *Locked) Running() bool { return vm.Store.Run(vm.Name).QEMU.Alive() }

// RequireStopped refuses a change that a running or suspended guest would not survive.
func (vm *Locked) RequireStopped(change string) error {
	switch {
	case vm.Running():
		return fault.Conflict.Errorf("vm %q is running; stop it before you %s", vm.Name, change)
	case vm.Saved != nil:
		return fault.Conflict.Errorf("vm %q is suspended; before you %s, start and stop it, or discard its RAM with %s", vm.Name, change, vocab.Stop.Forced())
	}
	return nil
}

package power

import (
	"cmp"
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Capacity returns the limits and the queue that every start passes.
func Capacity(s *store.Store) capacity.Host {
	return capacity.Host{Dir: s.Dir, Running: func() ([]capacity.RunningVM, error) { return runningVMs(s) }}
}

// runningVMs finds every VM that has a QEMU, also one that has lost its run file or its record.
func runningVMs(s *store.Store) ([]capacity.RunningVM, error) {
	names, err := s.Names()
	var running []capacity.RunningVM
	for _, name := range names {
		id := s.Run(name).QEMU
		if !id.Alive() {
			// Only a QEMU's socket is worth a search through the host's processes.
			folder := s.Dir.Machine(name)
			if _, err := os.Lstat(folder.Path(state.CommandSocket)); err != nil {
				continue
			}
			if id = qemu.Find(folder); !id.Alive() {
				continue
			}
		}
		record, _ := s.ReadToShow(name) // a broken VM counts as one, though its memory is unknown
		vm := capacity.VM{Name: name, VMID: cmp.Or(record.VMID, name), MemoryMiB: record.Hardware.MemoryMiB}
		running = append(running, capacity.RunningVM{VM: vm, QEMU: id})
	}
	return running, err
}

func claimOf(r store.Record) capacity.VM {
	return capacity.VM{Name: r.Name, VMID: r.VMID, MemoryMiB: r.Hardware.MemoryMiB}
}

// PlaceFor returns the claim of a VM, which need not be stored yet. The caller must release it.
func PlaceFor(s *store.Store, r store.Record) *capacity.Place {
	return Capacity(s).PlaceFor(claimOf(r))
}

// RenewPlace returns the claim of a VM that has waited. One whose memory has changed meanwhile must queue again.
func RenewPlace(s *store.Store, place *capacity.Place, r store.Record) *capacity.Place {
	if place.VM() == claimOf(r) {
		return place
	}
	place.Release()
	return PlaceFor(s, r)
}

// MayWait reports whether a start that was refused its place is to wait for it.
func MayWait(refusal error, o spec.Start) bool {
	return o.Queue && errors.Is(refusal, capacity.ErrNotNow)
}

// AwaitPlace waits for as long as the start allows. The caller holds no VM's lock.
func AwaitPlace(ctx context.Context, place *capacity.Place, o spec.Start) error {
	return place.Await(ctx, cmp.Or(o.QueueTimeout, spec.DefaultQueueTimeout))
}

// KeepPlace holds the place of a running VM for a verb that ends its QEMU and starts another.
// The caller must release it. The verb goes on without it, as on a full disk.
func KeepPlace(ctx context.Context, vm *store.Locked) *capacity.Place {
	place := PlaceFor(vm.Store, vm.Record)
	if err := place.Keep(ctx); err != nil {
		event.Warnf(ctx, "another VM may start in the place of vm %q meanwhile, and so pass the host's limits: %v", vm.Name, err)
	}
	return place
}

// cancelQueued ends every start of this name that waits for a place, unless the name is not the VM that ctx expects.
func cancelQueued(ctx context.Context, s *store.Store, name string) {
	if s.CheckExpected(ctx, name) != nil {
		return // the caller finds that out under the VM's lock
	}
	if err := Capacity(s).Cancel(ctx, name); err != nil {
		event.Warnf(ctx, "a start of vm %q may still be waiting for a place: %v", name, err)
	}
}

// acquireWithPlace is Acquire for a start. It waits for a place without the VM's lock, so that other verbs go on.
func acquireWithPlace(ctx context.Context, s *store.Store, name string, o spec.Start) (*store.Locked, *capacity.Place, error) {
	vm, err := Acquire(ctx, s, name)
	if err != nil {
		return nil, nil, err
	}
	place := PlaceFor(s, vm.Record)
	// Options that cannot work are refused by StartLocked, with no wait.
	for !vm.Running() && o.Check(vm.Net.Mode, vm.HasLoader()) == nil {
		place = RenewPlace(s, place, vm.Record)
		err := place.Take(ctx)
		if err == nil {
			break
		}
		vm.Unlock()
		if MayWait(err, o) {
			err = AwaitPlace(ctx, place, o)
		}
		if err == nil {
			vm, err = Acquire(store.Expecting(ctx, name, vm.VMID), s, name)
		}
		if err != nil {
			place.Release()
			return nil, nil, err
		}
	}
	return vm, place, nil
}

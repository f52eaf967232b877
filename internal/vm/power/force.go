package power

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// A forced stop ends a VM within 2 s, which these share.
const (
	holderGrace = 300 * time.Millisecond  // for the holder of the VM's lock to finish, before the cut and again after it
	flushGrace  = 1200 * time.Millisecond // for QEMU to flush its disks before it is killed
)

// forceStop cuts a VM's power, whoever holds its lock, or discards its saved RAM. A stopped VM is no error.
func forceStop(ctx context.Context, s *store.Store, name string) error {
	vm, err := lockToCut(ctx, s, name)
	if errors.Is(err, errEndedUnlocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer vm.Unlock()
	recordErr := vm.Load() // the guest of a record that cannot be used must still be able to end
	if errors.Is(recordErr, store.ErrMissing) {
		return recordErr
	}
	run := s.Run(name)
	watched := run.Supervisor.Alive()
	cut, err := cutPower(ctx, s, name)
	if err != nil {
		return err
	}
	if err := Halt(ctx, vm, syscall.SIGTERM); err != nil {
		return err
	}
	if cut && !watched {
		vm.RecordExit(supervisor.Ended(supervisor.Killed, ""))
	}
	if vm.Saved == nil {
		return nil
	}
	if recordErr != nil {
		return recordErr
	}
	return discardRAM(ctx, vm)
}

// Kill is Halt for a VM whose disks no longer matter. It asks nothing of QEMU, which may be stopped.
func Kill(ctx context.Context, vm *store.Locked) error {
	if !vm.Running() {
		if err := unrecordedQEMU(vm.Folder).WaitOrKill(ctx, 0); err != nil {
			return err
		}
	}
	return Halt(ctx, vm, syscall.SIGKILL)
}

// cutPower ends a VM's QEMU quickly, also a stopped one or one that the run file does not name, and reports whether there was one.
// It writes nothing and so needs no lock. To a command that holds the lock it is a crash of QEMU, which every verb survives.
func cutPower(ctx context.Context, s *store.Store, name string) (cut bool, err error) {
	run := s.Run(name)
	id := run.QEMU
	if !id.Alive() {
		id = unrecordedQEMU(s.Dir.Machine(name))
	}
	if !id.Alive() {
		return false, nil
	}
	// This comes after QEMU has been found, so that it cannot be a later VM's.
	if err := s.CheckExpected(ctx, name); err != nil {
		return false, err
	}
	if err := id.Signal(syscall.SIGTERM); err != nil {
		return false, err
	}
	_ = id.Signal(syscall.SIGCONT)
	_ = run.Supervisor.Signal(syscall.SIGCONT) // a stopped one would keep its ports
	return true, id.WaitOrKill(ctx, flushGrace)
}

// unrecordedQEMU looks through the host's processes only if a QEMU has left a sign of itself.
func unrecordedQEMU(folder state.Machine) process.ID {
	if len(supervisor.Leftovers(folder)) == 0 {
		return process.ID{}
	}
	return qemu.Find(folder)
}

// lockMeanwhile is Lock, which calls step at intervals for as long as it waits. An error from step ends the wait.
func lockMeanwhile(ctx context.Context, s *store.Store, name string, step func() error) (*store.Locked, error) {
	if !spec.IsName(name) {
		return s.Lock(ctx, name)
	}
	waiting, cancel := context.WithCancelCause(ctx)
	var stepping sync.WaitGroup
	defer stepping.Wait()
	defer cancel(nil)
	stepping.Go(func() {
		for wait.Sleep(waiting, holderGrace) == nil {
			if err := step(); err != nil {
				cancel(err)
			}
		}
	})
	return s.Lock(waiting, name)
}

// LockToRemove takes the lock of a VM that is about to be removed. It cuts the power first if that is what the holder
// waits for, or if QEMU is stopped. With force it does so whoever holds the lock. It ends any start that waits for a place.
func LockToRemove(ctx context.Context, s *store.Store, name string, force bool) (*store.Locked, error) {
	cancelQueued(ctx, s, name)
	return lockMeanwhile(ctx, s, name, func() error {
		_, recordErr := s.Read(name)
		holderWaits := s.Dir.Held(stoppingLock(name)) || s.Run(name).QEMU.Stopped()
		if force || holderWaits && recordErr == nil {
			_, err := cutPower(ctx, s, name)
			return err
		}
		return nil
	})
}

// errEndedUnlocked ends the wait for the lock of a VM on which a forced stop has nothing left to do.
var errEndedUnlocked = errors.New("the VM has ended")

// lockToCut takes a VM's lock, and cuts the power if another holds that. It does not wait on for a VM that has ended,
// unless there is saved RAM to discard, or the holder may be about to start it.
func lockToCut(ctx context.Context, s *store.Store, name string) (*store.Locked, error) {
	wasCut := false
	var holder wait.Obstacle
	vm, err := lockMeanwhile(ctx, s, name, func() error {
		cut, err := cutPower(ctx, s, name)
		if cut || err != nil {
			wasCut = true
			return err
		}
		record, err := s.ReadToShow(name)
		if errors.Is(err, store.ErrMissing) || record.Saved != nil {
			return nil
		}
		if err := s.CheckExpected(ctx, name); err != nil {
			return err
		}
		holder = s.Dir.Holder(state.MachineLock(name))
		if holder.Stopped || wasCut && !s.Dir.Held(state.FinishingLock(name)) {
			return errEndedUnlocked
		}
		return nil
	})
	if errors.Is(err, errEndedUnlocked) {
		event.Noticef(ctx, "vm %q has ended, with no wait for %s", name, holder.What)
	}
	return vm, err
}

// discardRAM drops a suspended VM's RAM from its record. On a full disk, the files of its last run make room for the new record.
func discardRAM(ctx context.Context, vm *store.Locked) error {
	next := vm.Record
	next.Saved = nil
	if err := vm.SaveAndFree(ctx, next); !state.IsFull(err) {
		return err
	}
	lastRun := vm.Store.Run(vm.Name)
	for _, path := range append(vm.Folder.Logs(), vm.Folder.Path(state.Run), vm.Folder.Path(state.FailedStart)) {
		_ = os.Remove(path)
	}
	if err := vm.SaveAndFree(ctx, next); err != nil {
		return err
	}
	vm.RecordExit(supervisor.Run{LastExit: lastRun.LastExit})
	return nil
}

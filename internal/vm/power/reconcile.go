// Package power starts, stops, suspends and resumes VMs, and brings QEMU back in line with the record after a kill.
package power

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// How long a process gets to end by itself before it is killed.
const (
	qemuGrace       = 20 * time.Second // it flushes the disks first
	supervisorGrace = 5 * time.Second
)

// Acquire locks a VM, reads its record, and reconciles it. Nearly every change begins so.
func Acquire(ctx context.Context, s *store.Store, name string) (*store.Locked, error) {
	vm, err := s.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	err = vm.Load()
	if err == nil {
		err = Reconcile(ctx, vm)
	}
	if err != nil {
		vm.Unlock()
		return nil, err
	}
	return vm, nil
}

// Reconcile brings QEMU in line with the record, which is always written first. With saved RAM
// in the record, QEMU must end. Without, it must be running, on the recorded tops.
// That one rule finishes or undoes a snapshot, suspend or resume that was killed.
func Reconcile(ctx context.Context, vm *store.Locked) error {
	run := vm.Store.Run(vm.Name)
	if !run.QEMU.Alive() {
		return endUnrecordedQEMU(ctx, vm, false)
	}
	if vm.Saved != nil {
		return Halt(ctx, vm, syscall.SIGKILL)
	}
	if !run.Supervisor.Alive() {
		_ = logfile.Cut(vm.Folder.Logs()...) // it is the supervisor's job, and no reason to fail the caller's
	}
	err := access.WithMonitor(ctx, vm.Store, vm.Name, func(monitor *qemu.Monitor) error {
		status, err := monitor.Status(ctx)
		if err != nil {
			return err
		}
		if status != qemu.Running && status != qemu.IOError {
			cancelErr := monitor.CancelSave(ctx)
			continueErr := monitor.Continue(ctx)
			if err := errors.Join(cancelErr, continueErr); err != nil {
				return err
			}
		}
		return monitor.SwitchTops(ctx, drives(vm.Store, vm.Disks), run.IOUring)
	})
	if err != nil && !run.QEMU.Stopped() && endsSoon(ctx, run) { // it stopped answering because it was about to exit
		return nil
	}
	return err
}

func endsSoon(ctx context.Context, run supervisor.Run) bool {
	ctx, cancel := context.WithTimeout(ctx, supervisorGrace)
	defer cancel()
	return run.QEMU.Wait(ctx) == nil
}

// Halt ends QEMU, if it runs, and returns once the supervisor and its ports are gone
// too. SIGTERM is a power cut; SIGKILL also loses what QEMU had not flushed.
func Halt(ctx context.Context, vm *store.Locked, signal syscall.Signal) error {
	run := vm.Store.Run(vm.Name)
	wasRunning := run.QEMU.Alive()
	if err := run.QEMU.Signal(signal); err != nil {
		return err
	}
	if run.QEMU.Stopped() {
		_ = run.QEMU.Signal(syscall.SIGCONT) // or it would not act on SIGTERM
	}
	_ = run.Supervisor.Signal(syscall.SIGCONT) // a stopped one would keep its ports until it is killed
	if err := run.QEMU.WaitOrKill(ctx, qemuGrace); err != nil {
		return err
	}
	if err := run.Supervisor.WaitOrKill(ctx, supervisorGrace); err != nil {
		return err
	}
	if err := run.Network.WaitOrKill(ctx, 0); err != nil { // it has nothing to save
		return err
	}
	if err := run.EndMountServers(ctx); err != nil {
		return err
	}
	if err := endUnrecordedQEMU(ctx, vm, true); err != nil {
		return err
	}
	run = vm.Store.Run(vm.Name)
	if run.QEMU.PID == 0 {
		return nil
	}
	// No supervisor lived to see the end.
	supervisor.CleanUp(ctx, vm.Folder, run.Net)
	if wasRunning {
		vm.RecordExit(supervisor.Ended(supervisor.Killed, ""))
	} else {
		vm.RecordExit(supervisor.Run{LastExit: store.UnwatchedExit()})
	}
	return nil
}

// endUnrecordedQEMU ends a QEMU that the run file does not name, and that only its socket shows.
// A supervisor that was killed as it began leaves one whose guest never ran. Any other has
// lost its run file or is in another pid namespace, and its power is cut only with force.
func endUnrecordedQEMU(ctx context.Context, vm *store.Locked, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, qemuGrace)
	defer cancel()
	var status qemu.Status
	monitor, err := qemu.Dial(ctx, vm.Folder.Path(state.CommandSocket))
	if err == nil {
		defer monitor.Close()
		status, err = monitor.Status(ctx)
	}
	switch {
	case err == nil && (force || status == qemu.Prelaunch || status == qemu.InMigrate):
		return monitor.Quit(ctx)
	case err == nil:
		return fault.Conflict.Errorf("vm %q runs in a QEMU that its run file does not name; shut it down from inside, or cut its power with %s", vm.Name, vocab.Stop.Forced())
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, qemu.ErrClosed):
		return nil
	}
	return fmt.Errorf("cannot tell whether vm %q has a QEMU: %w", vm.Name, err)
}

package power

import (
	"context"
	"fmt"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

const vncField vocab.Field = "vnc"

// Restart shuts a VM down, if it runs, and boots it. It keeps the VM's lock and its place in between.
// A suspended VM is refused unless the stop is forced. If the caller is killed halfway, the VM is left stopped.
func Restart(ctx context.Context, s *store.Store, name string, stop StopOptions, start spec.Start) (Started, error) {
	vm, err := s.Lock(ctx, name)
	if err != nil {
		return Started{}, err
	}
	defer vm.Unlock()
	if err := vm.Load(); err != nil {
		return Started{}, err
	}
	if err := checkRestart(vm, stop, start); err != nil {
		return Started{}, err
	}
	if vm.Saved != nil {
		if err := Halt(ctx, vm, syscall.SIGKILL); err != nil { // a killed suspend may have left its QEMU
			return Started{}, err
		}
		if err := discardRAM(ctx, vm); err != nil {
			return Started{}, err
		}
	}
	started, wasRunning, err := restartIfRunning(ctx, vm, stop, start)
	vm.Unlock()
	switch {
	case err != nil:
		return Started{}, err
	case !wasRunning:
		return Start(store.Expecting(ctx, name, vm.VMID), s, name, start)
	}
	client, err := AwaitReady(ctx, s, &started, start)
	if client != nil {
		_ = client.Close()
	}
	if err != nil {
		recordFailedWait(ctx, s, started, err)
	}
	return started, err
}

// checkRestart refuses, while the guest still runs, what would keep it from starting again.
func checkRestart(vm *store.Locked, stop StopOptions, start spec.Start) error {
	if vm.Saved != nil && !stop.Force {
		return fault.Conflict.Errorf("vm %q is suspended; %s resumes it, and %s discards its RAM and boots it", vm.Name, vocab.Start.On(vm.Name), vocab.Force)
	}
	if err := start.Check(vm.Net.Mode, vm.HasLoader()); err != nil {
		return err
	}
	if err := CheckPrograms(vm.HasLoader()); err != nil {
		return err
	}
	if err := checkMountFolders(vm); err != nil {
		return err
	}
	if start.VNC == nil {
		return nil
	}
	ownPort := int(vm.Store.Run(vm.Name).VNC.Port())
	if spec.VNCBasePort+start.VNC.Display == ownPort { // it is about to be free
		return nil
	}
	return CheckPorts(nil, nil, start.VNC, vm.Net.Mode)
}

func restartIfRunning(ctx context.Context, vm *store.Locked, stop StopOptions, start spec.Start) (started Started, wasRunning bool, err error) {
	if !vm.Running() {
		return Started{}, false, nil
	}
	place := KeepPlace(ctx, vm)
	defer place.Release()
	run := vm.Store.Run(vm.Name)
	if !run.QEMU.Alive() { // another VM may have got the place before it was kept
		return Started{}, false, nil
	}
	if err := endRun(ctx, vm, stop); err != nil {
		return Started{}, true, err
	}
	if start.VNC == nil && run.VNC.IsValid() {
		event.Warnf(ctx, "vm %q starts again without its VNC port %d; a restart keeps that open only if it is given %s", vm.Name, run.VNC.Port(), vncField)
	}
	started, err = StartLocked(ctx, vm, start)
	if err != nil {
		return Started{}, true, fmt.Errorf("vm %q was stopped, but did not start again: %w", vm.Name, err)
	}
	return started, true, nil
}

// endRun is the stop of a restart. It fails if someone else cuts the power meanwhile, since they want the VM off.
func endRun(ctx context.Context, vm *store.Locked, stop StopOptions) error {
	if stop.Force {
		if _, err := cutPower(ctx, vm.Store, vm.Name); err != nil {
			return err
		}
		return Halt(ctx, vm, syscall.SIGTERM)
	}
	if err := shutDown(ctx, vm, stop, true); err != nil {
		return err
	}
	timedOut := vm.Running()
	if err := Halt(ctx, vm, syscall.SIGTERM); err != nil {
		return err
	}
	if exit := vm.Store.Run(vm.Name).LastExit; !timedOut && exit != nil && exit.Reason == supervisor.Killed {
		return fault.Conflict.Errorf("vm %q stays stopped, since its power was cut while it was shutting down", vm.Name)
	}
	return nil
}

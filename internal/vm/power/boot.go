package power

import (
	"cmp"
	"context"
	"os"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// startQEMU boots or resumes a VM that is not running, and undoes that if it fails. The VM and its network stay.
func startQEMU(ctx context.Context, vm *store.Locked, o spec.Start) (err error) {
	if err := Halt(ctx, vm, syscall.SIGKILL); err != nil { // clears what an earlier run left
		return err
	}
	for _, log := range vm.Folder.Logs() {
		_ = os.Remove(log) // logs are of the latest start, also of one that fails
	}
	if vm.Saved == nil { // a guest that boots has looked up nothing yet, and read nothing
		_ = os.Remove(vm.Folder.Path(state.BootReads)) // it is only a hint
		if err := state.Remove(vm.Folder.Path(state.ResolvedNames)); err != nil {
			return err
		}
	}
	if err := CheckPrograms(vm.HasLoader()); err != nil {
		return err
	}
	if err := checkFiles(ctx, vm); err != nil {
		return err
	}
	if err := checkMountFolders(vm); err != nil {
		return err
	}
	run, err := planRun(ctx, vm, o)
	if err != nil {
		return err
	}
	fetchers, err := openFetchers(ctx, vm)
	if err != nil {
		return err
	}
	defer fetchers.close()
	sockets, err := run.Bind()
	if err != nil {
		return err
	}
	defer sockets.Close()
	run.Net, err = network.Attach(ctx, vm.Store.Dir, vm.VMID, vm.Net, vm.Hardware.Identity.MAC())
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			undoStart(ctx, vm, run)
		}
	}()
	plan, err := planSupervisor(ctx, vm, run, o.VNC, fetchers)
	if err != nil {
		return err
	}
	warnIfOvercommitted(ctx, vm)
	err = launchSupervisor(ctx, vm, plan, sockets)
	switch {
	case vm.Saved == nil || err != nil && ctx.Err() != nil:
		return err
	case err != nil: // QEMU may lack the saved machine type, or KVM the saved TSC rate
		return cannotResume(vm.Name, err)
	}
	return resume(ctx, vm)
}

// planRun returns the run file of a start, as far as it is known before anything is made.
func planRun(ctx context.Context, vm *store.Locked, o spec.Start) (supervisor.Run, error) {
	vnc, err := o.VNC.Address(vm.Net.Mode)
	if err != nil {
		return supervisor.Run{}, err
	}
	boot, err := chooseBoot(ctx, vm, o)
	if err != nil {
		return supervisor.Run{}, err
	}
	run := supervisor.Run{Boot: boot, Ports: portsOf(vm.Config), VNC: vnc, LastExit: status.Describe(vm.Store, vm.Record).LastExit}
	if vm.Saved != nil {
		run.IP = vm.Saved.IP
	}
	return run, nil
}

func planSupervisor(ctx context.Context, vm *store.Locked, run supervisor.Run, vnc *spec.VNC, fetchers fetchers) (supervisor.Plan, error) {
	machine, err := describeMachine(ctx, vm, vm.Folder, run.Boot, run.Net)
	if err != nil {
		return supervisor.Plan{}, err
	}
	run.IOUring = machine.IOUring
	run.Downloads = fetchers.serve(vm, &machine)
	run.IsTraced = vm.Saved == nil && vm.Installer == nil
	if vnc != nil {
		machine.VNCSocket = relative(vm.Store, vm.Folder.Path(state.VNCSocket))
		machine.VNCAuth = vnc.Password != ""
	}
	machine.Incoming = vm.Saved != nil
	if vm.Saved != nil && vm.Saved.RAM != "" {
		machine.Memory.File = relative(vm.Store, vm.Store.Layers.Path(vm.Saved.RAM))
	}
	child, err := qemuProcess(vm, machine, vm.Folder)
	if err != nil {
		return supervisor.Plan{}, err
	}
	child.Net = run.Net
	if vnc != nil {
		child.VNCPassword = vnc.Password
	}
	return supervisor.Plan{Run: run, Child: child, StayPaused: machine.Incoming}, nil
}

func launchSupervisor(ctx context.Context, vm *store.Locked, plan supervisor.Plan, sockets supervisor.Sockets) error {
	plan.Executable = vm.Store.Executable
	plan.StateDir = vm.Store.Dir.Root()
	plan.Name = vm.Name
	return supervisor.Launch(ctx, plan, vm.Folder, vm.Lock, sockets)
}

func undoStart(ctx context.Context, vm *store.Locked, run supervisor.Run) {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if err := Halt(ctx, vm, syscall.SIGTERM); err != nil {
		event.Warnf(ctx, "could not stop vm %q again: %v", vm.Name, err)
		return
	}
	supervisor.CleanUp(ctx, vm.Folder, run.Net)
	vm.RecordExit(supervisor.Run{LastExit: run.LastExit})
}

// chooseBoot decides what the guest is booted with, or checks that its saved RAM fits.
func chooseBoot(ctx context.Context, vm *store.Locked, o spec.Start) (supervisor.Boot, error) {
	choice := cmp.Or(o.Accel, vm.Accel)
	if vm.Saved != nil && choice == spec.Auto {
		choice = spec.Accel(vm.Saved.Boot.Accel)
	}
	accel, err := resolveAccel(ctx, choice)
	if err != nil {
		return supervisor.Boot{}, err
	}
	boot := supervisor.Boot{
		Accel:      accel,
		CPU:        qemu.CPUModel,
		Loader:     vm.Hardware.Loader,
		BootArgs:   cmp.Or(o.BootArgs, vm.BootArgs),
		ShowPicker: o.ShowPicker || vm.ShowPicker,
	}
	if vm.Hardware.Suspendable && vm.Saved == nil {
		if boot.Firmware, err = firmwareID(ctx, vm.Hardware); err != nil {
			return boot, err
		}
	}
	if accel == qemu.KVM {
		if err := checkMSRs(ctx, vm.HasLoader()); err != nil {
			return boot, err
		}
		if boot.TSCFrequency, err = host.GuestTSCFrequency(ctx, vm.Hardware.Suspendable); err != nil {
			return boot, err
		}
	}
	if vm.Saved != nil {
		return vm.Saved.Boot, checkResumable(vm, boot, o)
	}
	return boot, nil
}

func firmwareID(ctx context.Context, hardware spec.Hardware) (string, error) {
	if hardware.Firmware != "" {
		return string(hardware.Firmware), nil
	}
	code, _, err := host.OVMF()
	if err != nil {
		return "", err
	}
	digest, err := layer.Hash(ctx, code)
	return digest.String(), err
}

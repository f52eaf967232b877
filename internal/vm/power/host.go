package power

import (
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// CheckPrograms finds the programs that a start needs.
func CheckPrograms(hasLoader bool) error {
	programs := []process.Program{process.QEMU, process.QEMUImg}
	if hasLoader {
		programs = append(programs, process.MFormat, process.MCopy)
	}
	for _, program := range programs {
		if _, err := program.Find(); err != nil {
			return err
		}
	}
	return nil
}

// CheckPorts finds a taken host port before a long pull or a power cut, not after.
func CheckPorts(ssh *network.Port, publish []network.Port, vnc *spec.VNC, mode network.Mode) error {
	address, err := vnc.Address(mode)
	if err != nil {
		return err
	}
	run := supervisor.Run{Ports: supervisor.Ports{SSH: ssh, Publish: publish}, VNC: address}
	sockets, err := run.Bind()
	if err != nil {
		return err
	}
	sockets.Close()
	return nil
}

// RequireKVM says why KVM cannot be used, if it cannot.
func RequireKVM() error {
	if err := host.KVM(); err != nil {
		return vocab.Errorf("KVM is unusable: %w; %s has the remedy, and %s emulates", err, vocab.Doctor, spec.Accelerator.Name.Is(string(spec.TCG)))
	}
	return nil
}

func resolveAccel(ctx context.Context, choice spec.Accel) (qemu.Accel, error) {
	switch choice {
	case spec.TCG:
		return qemu.TCG, nil
	case spec.Auto:
		if err := host.KVM(); err != nil {
			event.Warnf(ctx, "emulating the CPU, which is too slow for macOS, since KVM is unusable: %v", err)
			return qemu.TCG, nil
		}
		return qemu.KVM, nil
	}
	return qemu.KVM, RequireKVM()
}

// checkMSRs refuses a start under KVM that would make macOS panic. A VM without
// a loader may hold another system, so it gets only a warning.
func checkMSRs(ctx context.Context, hasLoader bool) error {
	err := host.CheckMSRs()
	if err != nil && !hasLoader {
		event.Warnf(ctx, "%v", err)
		return nil
	}
	return err
}

func warnIfOvercommitted(ctx context.Context, vm *store.Locked) {
	total, err := host.Memory()
	if err != nil {
		return
	}
	wanted := vm.Hardware.MemoryMiB * size.MiB
	names, _ := vm.Store.Names()
	for _, name := range names {
		if vm.Store.Run(name).QEMU.Alive() {
			other, _ := vm.Store.ReadToShow(name)
			wanted += other.Hardware.MemoryMiB * size.MiB
		}
	}
	if wanted > total {
		event.Warnf(ctx, "the running VMs now have %s of memory and the host has %s; the kernel may kill one", size.Format(wanted), size.Format(total))
	}
}

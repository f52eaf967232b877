package power

import (
	"cmp"
	"context"
	"path/filepath"
	"strconv"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/store"
)

// relative returns a path as QEMU gets it. QEMU runs in the root of the state directory, so
// a socket's path stays short, and QEMU needs no right to the folders above.
func relative(s *store.Store, path string) string {
	if short, err := filepath.Rel(s.Dir.Root(), path); err == nil {
		return short
	}
	return path
}

func drive(s *store.Store, id string, stack layer.Stack) qemu.Drive {
	d := qemu.Drive{ID: id}
	for _, name := range stack {
		d.Files = append(d.Files, relative(s, s.Layers.Path(name)))
	}
	return d
}

// drives returns a drive for each disk, in the same order.
func drives(s *store.Store, disks store.Disks) []qemu.Drive {
	all := []qemu.Drive{drive(s, "nvram", disks[store.NVRAMIndex].Layers)}
	for _, disk := range disks[store.SystemIndex:] {
		all = append(all, drive(s, "sata"+strconv.Itoa(disk.Port), disk.Layers))
	}
	return all
}

func firmwareDrive(vm *store.Locked) (qemu.Drive, error) {
	if vm.Hardware.Firmware != "" {
		own := drive(vm.Store, "firmware", layer.Stack{vm.Hardware.Firmware})
		own.ReadOnly = true
		return own, nil
	}
	code, _, err := host.OVMF()
	if err != nil {
		return qemu.Drive{}, err
	}
	format, err := layer.RawOrQcow2(code)
	return qemu.Drive{ID: "firmware", Files: []string{code}, Raw: format == "raw", ReadOnly: true}, err
}

// describeMachine describes the VM for QEMU, and writes its boot disk into folder.
func describeMachine(ctx context.Context, vm *store.Locked, folder state.Machine, boot supervisor.Boot, net network.Attachment) (qemu.Spec, error) {
	firmware, err := firmwareDrive(vm)
	if err != nil {
		return qemu.Spec{}, err
	}
	hardware := vm.Hardware
	diskDrives := drives(vm.Store, vm.Disks)
	machine := qemu.Spec{
		Name:         vm.Name,
		Accel:        boot.Accel,
		CPUs:         hardware.CPUs,
		TSCFrequency: boot.TSCFrequency,
		Memory:       qemu.Memory{MiB: hardware.MemoryMiB, Hugepages: hardware.Hugepages},
		ExitOnReboot: vm.ExitOnReboot,
		SMC:          hardware.SMC,
		Firmware:     firmware,
		NVRAM:        diskDrives[store.NVRAMIndex],
		IOUring:      host.IOUring(ctx),
		NIC:          qemu.NIC{MAC: cmp.Or(net.MAC, hardware.Identity.MAC().String()), Tap: net.Tap != "", MTU: net.MTU},
		SerialLog:    relative(vm.Store, folder.Path(state.SerialLog)),
	}
	if vm.Saved != nil {
		machine.Machine, _ = vm.Saved.QEMU.MachineType()
	}
	bootIndex := 1
	if vm.HasLoader() {
		loader, err := writeBootDisk(ctx, vm, folder, boot)
		if err != nil {
			return qemu.Spec{}, err
		}
		machine.Disks = append(machine.Disks, qemu.Disk{Drive: loader, Port: qemu.LoaderPort, BootIndex: bootIndex})
		bootIndex++
	}
	for i := store.SystemIndex; i < len(vm.Disks); i++ {
		disk := qemu.Disk{Drive: diskDrives[i], Port: vm.Disks[i].Port, SSD: hardware.SSD}
		if i == store.SystemIndex {
			disk.BootIndex = bootIndex
		}
		machine.Disks = append(machine.Disks, disk)
	}
	if media := vm.Installer; media != nil {
		installer := drive(vm.Store, "installer", media.Layers)
		installer.ReadOnly = media.CD
		machine.Disks = append(machine.Disks, qemu.Disk{Drive: installer, Port: media.Port, CD: media.CD, BootIndex: bootIndex + 1})
	}
	return machine, nil
}

func writeBootDisk(ctx context.Context, vm *store.Locked, folder state.Machine, boot supervisor.Boot) (qemu.Drive, error) {
	install, err := installStage(vm)
	if err != nil {
		return qemu.Drive{}, err
	}
	settings := opencore.Boot{
		Identity:   vm.Hardware.Identity,
		ShowPicker: boot.ShowPicker,
		BootArgs:   boot.BootArgs,
		Resolution: vm.Hardware.Resolution,
		Install:    install,
	}
	path := folder.Path(state.BootDisk)
	if err := vm.Store.Loaders.WriteBootDisk(ctx, vm.Hardware.Loader, settings, path); err != nil {
		return qemu.Drive{}, err
	}
	return qemu.Drive{ID: "loader", Files: []string{relative(vm.Store, path)}, Raw: true}, nil
}

// installStage tells the loader whether there is install media, and whether the system disk is blank.
func installStage(vm *store.Locked) (opencore.Install, error) {
	if vm.Installer == nil {
		return opencore.NoInstaller, nil
	}
	for _, name := range vm.Disks[store.SystemIndex].Layers {
		if vm.Store.Downloads.IsPartial(vm.Downloads, name) {
			return opencore.OnUsedDisk, nil
		}
		empty, err := vm.Store.Layers.Empty(name)
		if err != nil || !empty {
			return opencore.OnUsedDisk, err
		}
	}
	return opencore.OnBlankDisk, nil
}

// qemuProcess is the QEMU of a machine, with its files in folder.
func qemuProcess(vm *store.Locked, machine qemu.Spec, folder state.Machine) (supervisor.Child, error) {
	child := supervisor.Child{Args: machine.Args(), Dir: vm.Store.Dir.Root(), Folder: folder, UserNetwork: !machine.NIC.Tap}
	if !vm.Hardware.SMC {
		return child, nil
	}
	secrets, err := vm.Store.Secrets(vm.Name)
	child.SMCKey = secrets.SMCKey
	return child, err
}

package disk

import (
	"context"
	"fmt"
	"io"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// CheckWarm refuses a VM whose RAM no image could hold, or no other host resume.
func CheckWarm(r store.Record) error {
	switch {
	case len(r.Disks) > store.FirstDataIndex:
		return fault.Conflict.Errorf("vm %q has data disks, which its RAM depends on and an image does not hold", r.Name)
	case r.Hardware.SMC:
		return fault.Conflict.Errorf("vm %q has an SMC key (%s), which its RAM would give away", r.Name, spec.SMCKey.Name)
	case r.Hardware.Hugepages:
		return fault.Conflict.Errorf("a warm image's VMs share memory through a file, which %s rules out", spec.Hugepages.Name)
	case r.Net.Mode != network.User:
		return fault.Conflict.Errorf("a warm image's VMs all have one MAC, so vm %q needs %s", r.Name, spec.Net.Name.Is(string(network.User)))
	}
	return nil
}

// keepRAM puts a suspended VM's RAM in the form that warm clones share, and has work keep all that an image needs of it.
func keepRAM(ctx context.Context, vm *store.Locked, work *layer.Work) error {
	if err := CheckWarm(vm.Record); err != nil {
		return err
	}
	if vm.Saved == nil {
		return fault.Conflict.Errorf("vm %q is not suspended; a warm image needs %s first", vm.Name, vocab.Suspend.On(vm.Name))
	}
	if _, known := vm.Saved.QEMU.MachineType(); !known {
		return fault.Conflict.Errorf("vm %q has the machine type %.80q, which no other host would take", vm.Name, vm.Saved.QEMU.Machine)
	}
	if _, err := power.ShareRAM(ctx, vm); err != nil {
		return err
	}
	if err := work.Keep(vm.Files()...); err != nil {
		return err
	}
	return work.Lease.Keep(string(vm.Hardware.Loader))
}

// packRAM stores a suspended guest, and all that it depends on, as the files of an image.
func packRAM(ctx context.Context, s *store.Store, work *layer.Work, vm frozenVM) (warm *image.Warm, err error) {
	saved := vm.Saved
	warm = &image.Warm{
		QEMU: saved.QEMU.Version, CPU: saved.Boot.CPU, Accel: string(saved.Boot.Accel),
		TSCFrequency: saved.Boot.TSCFrequency, Identity: vm.Hardware.Identity,
	}
	warm.Machine, _ = saved.QEMU.MachineType()
	if warm.RAM, err = imageFile(work.Pack(ctx, saved.RAM, "compressing the RAM")); err != nil {
		return nil, fmt.Errorf("cannot store the RAM of vm %q: %w", vm.Name, err)
	}
	if warm.Devices, err = imageFile(work.Pack(ctx, saved.Stream, "")); err != nil {
		return nil, fmt.Errorf("cannot store the RAM of vm %q: %w", vm.Name, err)
	}
	nvram := vm.frozen[store.NVRAMIndex]
	top, err := work.Overlay(nvram.Layers.Top(), nvram.Size) // blank NVRAM has no frozen layer
	if err != nil {
		return nil, err
	}
	if warm.NVRAM, err = imageFile(work.AddFlattened(ctx, nvram.Layers.With(top))); err != nil {
		return nil, err
	}
	firmware, err := firmwareLayer(ctx, work, vm.Record)
	if err != nil {
		return nil, err
	}
	if warm.Firmware, err = imageFile(work.AddFlattened(ctx, layer.Stack{firmware})); err != nil {
		return nil, err
	}
	if vm.HasLoader() {
		warm.Loader, err = imageFile(work.WriteBlob(func(out io.Writer) error { return s.Loaders.WriteZip(vm.Hardware.Loader, out) }))
	}
	return warm, err
}

func imageFile(name layer.Name, length int64, err error) (image.File, error) {
	return image.File{Digest: name.Digest(), Size: length}, err
}

// firmwareLayer returns the VM's own firmware, or a copy of the distribution's.
func firmwareLayer(ctx context.Context, work *layer.Work, r store.Record) (layer.Name, error) {
	if r.Hardware.Firmware != "" {
		return r.Hardware.Firmware, nil
	}
	code, _, err := host.OVMF()
	if err != nil {
		return "", err
	}
	name, _, err := work.Copy(ctx, code)
	return name, err
}

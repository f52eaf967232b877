package provision

import (
	"context"
	"errors"
	"fmt"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

const warmField vocab.Field = "warm"

// planWarm refuses, before any pull, what no warm image could go with.
func planWarm(d *draft) error {
	switch {
	case d.request.Image == "":
		return vocab.About("image", fault.Invalid.Errorf("%s needs an image", warmField))
	case d.spec.Net.Mode != network.User:
		return fault.Invalid.Errorf("a warm VM keeps its image's MAC, so it needs %s, where each VM has a network of its own", spec.Net.Name.Is(string(network.User)))
	}
	return nil
}

// useWarmImage makes the draft a suspended VM with its image's RAM. If that cannot be had, it says why and leaves it to boot cold.
func useWarmImage(ctx context.Context, s *store.Store, work *layer.Work, d *draft, source image.Image) error {
	warm := source.Warm()
	if warm == nil {
		return vocab.About(warmField, fault.Invalid.Errorf("the image %s has no RAM; leave out %s, or make one that has with %s",
			source.Name, warmField, vocab.Commit.With(warmField, "")))
	}
	hardware, err := warmSpec(source)
	if err != nil {
		return err
	}
	for _, setting := range d.request.Explicit.Alters(hardware) {
		if about := setting.Describe(); about.SavedRAM {
			return vocab.About(about.Name, fault.Invalid.Errorf("a warm VM goes on with the hardware, disks and boot settings of the image %s; to change %s, leave out %s",
				source.Name, about.Name, warmField))
		}
	}
	saved, err := unpackRAM(ctx, s, work, d, source)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		power.WarnColdBoot(ctx, d.Name, err)
		return useImageAfterAll(ctx, s, work, d, source)
	}
	d.Hardware.Loader = saved.Boot.Loader
	d.request.Settings = d.request.Settings.ForWarmClone() // they are the image's, or defaults of this host's that do not count
	if err := d.setSpec(hardware, d.request.Settings); err != nil {
		return err
	}
	d.Hardware.Identity = warm.Identity
	d.hasIdentity = true
	d.Hardware.Firmware = layer.ImageName(warm.Firmware.Digest)
	d.Disks[store.NVRAMIndex] = saved.Disks[store.NVRAMIndex]
	d.Saved = saved
	return nil
}

// useImageAfterAll is for a warm request whose RAM cannot be had. It gets what it would without Warm.
func useImageAfterAll(ctx context.Context, s *store.Store, work *layer.Work, d *draft, source image.Image) error {
	if err := findLoader(ctx, s, work, d); err != nil {
		return err
	}
	return useColdImage(ctx, d, source)
}

// warmSpec returns the settings that an image's RAM was saved with.
func warmSpec(source image.Image) (spec.Spec, error) {
	warm := source.Warm()
	hardware, err := defaultsOf(source, warm.HasLoader())
	hardware.Resources.Storage = source.VirtualSize
	hardware.Resources.Model = warm.Identity.Model
	if !warm.HasLoader() {
		hardware.Resources.OpenCore = spec.None
	}
	return hardware, err
}

// unpackRAM fetches and unpacks an image's RAM, unless this host could not resume it.
func unpackRAM(ctx context.Context, s *store.Store, work *layer.Work, d *draft, source image.Image) (*store.Saved, error) {
	warm := source.Warm()
	saved, err := describeSaved(source)
	if err != nil {
		return nil, err
	}
	if err := power.CheckAccel(d.spec.Accel, saved.Boot.Accel); err != nil {
		return nil, err
	}
	if err := work.Keep(source.WarmFiles()...); err != nil {
		return nil, err
	}
	if d.request.Pull == image.PullNever && !s.Images.View(source).RAMStored {
		return nil, vocab.Errorf("its RAM is not stored, and %s rules out a pull", image.PullField.Is(string(image.PullNever)))
	}
	if err := s.Images.PullRAM(ctx, work, source, image.PullOptions{Progress: event.Reporter(ctx)}); err != nil {
		return nil, err
	}
	memory := source.Config.Defaults.MemoryMiB * size.MiB
	if saved.RAM, err = work.Unpack(ctx, layer.BlobName(warm.RAM.Digest), layer.RAM, memory, "unpacking the RAM"); err != nil {
		return nil, fmt.Errorf("its RAM is unusable: %w", err)
	}
	if saved.Stream, err = work.Unpack(ctx, layer.BlobName(warm.Devices.Digest), layer.Stream, image.MaxDevices, ""); err != nil {
		return nil, fmt.Errorf("its RAM is unusable: %w", err)
	}
	nvram, err := flashOf(s, warm.NVRAM)
	if err != nil {
		return nil, err
	}
	if _, err := flashOf(s, warm.Firmware); err != nil {
		return nil, err
	}
	saved.Disks = store.Disks{nvram, d.Disks[store.SystemIndex]}
	if warm.HasLoader() {
		saved.Boot.Loader, err = s.Loaders.Resolve(ctx, work.Lease, s.Layers.Path(layer.BlobName(warm.Loader.Digest)), nil)
	}
	return saved, err
}

// describeSaved says what an image's RAM was saved by. Nothing of the config's own text reaches QEMU's arguments.
func describeSaved(source image.Image) (*store.Saved, error) {
	warm := source.Warm()
	build := qemu.BuildOf(warm.QEMU, warm.Machine)
	accel := qemu.Accel(warm.Accel)
	_, knownMachine := build.MachineType()
	switch {
	case !knownMachine:
		return nil, fmt.Errorf("it was saved with the unknown machine type %.80q", warm.Machine)
	case warm.CPU != qemu.CPUModel:
		return nil, errors.New("it was saved with another CPU model")
	case accel != qemu.KVM && accel != qemu.TCG:
		return nil, fmt.Errorf("it was saved under the unknown accelerator %.80q", warm.Accel)
	case warm.TSCFrequency < 0:
		return nil, errors.New("it was saved with an impossible TSC rate")
	}
	boot := supervisor.Boot{Accel: accel, CPU: qemu.CPUModel, TSCFrequency: warm.TSCFrequency}
	if warm.HasLoader() {
		boot.BootArgs = source.Config.Defaults.BootArgs
	}
	return &store.Saved{At: source.Config.Built, QEMU: build, Boot: boot, FromImage: true}, nil
}

// flashOf returns an image's NVRAM or firmware as a disk of one layer.
func flashOf(s *store.Store, file image.File) (store.Disk, error) {
	name := layer.ImageName(file.Digest)
	header, err := layer.Check(s.Layers.Path(name), "")
	if err == nil && (header.Size > maxFlash || header.Size%flashBlock != 0) {
		err = fmt.Errorf("its firmware or NVRAM has the impossible size %d", header.Size)
	}
	return store.Disk{Name: "nvram", Port: store.NVRAMPort, Size: header.Size, Layers: layer.Stack{name}}, err
}

package provision

import (
	"context"
	"path/filepath"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// makeFiles finds or makes, under work, every file that the draft needs.
func makeFiles(ctx context.Context, s *store.Store, work *layer.Work, d *draft) error {
	if !d.request.Warm { // a warm image brings its own
		if err := findLoader(ctx, s, work, d); err != nil {
			return err
		}
	}
	if err := findDisks(ctx, s, work, d); err != nil {
		return err
	}
	settings := d.request.Settings
	if err := s.CheckFrozen(d.Record, d.Disks.Files()); err != nil {
		return err
	}
	if path, given := spec.OVMFCode.In(settings); given {
		code, err := copyFlash(ctx, work, path)
		if err != nil {
			return err
		}
		d.Hardware.Firmware = code.Layers.Top()
	}
	if bytes, given := spec.Storage.In(settings); given {
		if err := d.Disks[store.SystemIndex].Grow(bytes); err != nil {
			return err
		}
	}
	if err := makeNVRAM(ctx, work, d); err != nil {
		return err
	}
	for i := store.SystemIndex; i < len(d.Disks); i++ {
		if err := d.Disks[i].AddTop(work); err != nil {
			return err
		}
	}
	if source, given := spec.Installer.In(settings); given {
		return attachInstaller(ctx, s, work, &d.Record, source)
	}
	return nil
}

func findLoader(ctx context.Context, s *store.Store, work *layer.Work, d *draft) error {
	path, given := spec.OpenCore.In(d.request.Settings)
	switch {
	case !d.spec.HasLoader():
		d.Hardware.Loader = ""
		return nil
	case d.request.Clone != nil && !given:
		return nil
	}
	loader, err := s.Loaders.Resolve(ctx, work.Lease, path, event.Reporter(ctx))
	if err != nil {
		return err
	}
	d.Hardware.Loader = loader
	emulatesSMC, err := s.Loaders.EmulatesSMC(loader)
	if err != nil {
		return err
	}
	if !emulatesSMC && !d.Hardware.SMC {
		event.Warnf(ctx, "this loader does not enable VirtualSMC and no %s was given, so macOS will not boot", spec.SMCKey.Name)
	}
	return nil
}

// findDisks gives the draft the frozen layers that it begins with.
func findDisks(ctx context.Context, s *store.Store, work *layer.Work, d *draft) error {
	request := d.request
	switch {
	case request.Clone != nil:
		return shareDisks(ctx, s, work, d)
	case request.Image == "":
		return nil
	}
	return useImage(ctx, s, work, d)
}

// makeNVRAM gives the draft a copy of a template, or a top on the NVRAM of its source or its warm image.
func makeNVRAM(ctx context.Context, work *layer.Work, d *draft) (err error) {
	template, given := spec.OVMFVars.In(d.request.Settings)
	switch {
	case !given && (d.request.Clone != nil || d.Saved != nil):
		return d.Disks[store.NVRAMIndex].AddTop(work)
	case !given:
		if _, template, err = host.OVMF(); err != nil {
			return err
		}
	}
	d.Disks[store.NVRAMIndex], err = copyFlash(ctx, work, template)
	return err
}

// copyFlash copies firmware, or a template for NVRAM, into the store as a disk of one layer.
func copyFlash(ctx context.Context, work *layer.Work, path string) (store.Disk, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return store.Disk{}, err
	}
	name, header, err := work.Copy(ctx, absolute)
	return store.Disk{Name: "nvram", Port: store.NVRAMPort, Size: header.Size, Layers: layer.Stack{name}}, err
}

// attachInstaller gives the record the media of a file or a release, or for None takes its media away.
func attachInstaller(ctx context.Context, s *store.Store, work *layer.Work, r *store.Record, source string) error {
	r.Installer = nil
	if source == spec.None {
		return nil
	}
	port, err := r.FreePort()
	if err != nil {
		return err
	}
	media, err := s.Images.Installer(ctx, work, source, event.Reporter(ctx))
	if err != nil {
		return err
	}
	r.Installer = &store.Installer{Disk: store.Disk{Name: "installer", Port: port, Size: media.VirtualSize, Layers: media.Layers}, CD: media.ISO}
	return addInstallerTop(work, r.Installer)
}

// addInstallerTop gives media that is not a CD a top of its own, since a SATA disk is always writable.
func addInstallerTop(work *layer.Work, installer *store.Installer) error {
	installer.Layers = installer.Layers.Image()
	if installer.CD {
		return nil
	}
	return installer.AddTop(work)
}

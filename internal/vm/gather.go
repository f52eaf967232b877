package vm

import (
	"cmp"
	"context"
	"log/slog"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/layer"
)

// gather finds or makes, under work, every file that the draft needs.
func (m *Manager) gather(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) error {
	s := o.Settings
	if err := m.gatherLoader(ctx, work, d, o); err != nil {
		return err
	}
	if err := m.gatherDisks(ctx, work, d, o); err != nil {
		return err
	}
	if s.Files.OVMFCode != "" {
		code, err := copyFlash(ctx, work, s.Files.OVMFCode)
		if err != nil {
			return err
		}
		d.Hardware.Firmware = code.Layers.Top()
	}
	if s.Storage != nil {
		if err := d.Disks[systemIndex].grow(*s.Storage); err != nil {
			return err
		}
	}
	// Every disk is frozen so far, except an NVRAM fresh from its template.
	template := s.Files.OVMFVars
	var err error
	if o.Clone == nil && template == "" {
		if _, template, err = host.OVMF(); err != nil {
			return err
		}
	}
	for i := range d.Disks {
		if i == nvramIndex && template != "" {
			d.Disks[i], err = copyFlash(ctx, work, template)
		} else {
			err = d.Disks[i].addTop(work)
		}
		if err != nil {
			return err
		}
	}
	return m.attachInstaller(ctx, work, &d.Record, s.Files.Installer, o.Resolve.Pull.Progress)
}

func (m *Manager) gatherLoader(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) (err error) {
	files, hw := o.Settings.Files, &d.Hardware
	switch {
	case !d.hasLoader:
		hw.Loader = ""
		return nil
	case o.Clone != nil && files.OpenCore == "":
		return nil
	}
	if hw.Loader, err = m.Loaders.Resolve(ctx, work.Lease, files.OpenCore, o.Resolve.Pull.Progress); err != nil {
		return err
	}
	emulated, err := m.Loaders.EmulatesSMC(hw.Loader)
	if err == nil && !emulated && !hw.SMC {
		slog.Warn("this loader does not enable VirtualSMC and no --osk was given, so macOS will not boot")
	}
	return err
}

func (m *Manager) gatherDisks(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) error {
	switch {
	case o.Clone != nil:
		return m.share(ctx, work, d, *o.Clone)
	case o.Image == "":
		return nil
	}
	source, err := m.Images.Resolve(ctx, work, o.Image, o.Resolve)
	if err != nil {
		return err
	}
	d.Image, d.ImageDigest = cmp.Or(source.Name, o.Image), source.Layers.Top().Digest().String()
	d.Disks[systemIndex].Layers, d.Disks[systemIndex].Size = source.Layers, source.VirtualSize
	return nil
}

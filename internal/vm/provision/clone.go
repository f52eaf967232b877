package provision

import (
	"context"
	"os"
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// planClone begins a clone's draft with what it inherits, and with the request's settings over that.
func planClone(s *store.Store, d *draft) error {
	from := *d.request.Clone
	source, err := s.Read(from.VM)
	if err != nil {
		return err
	}
	secrets, err := s.Secrets(from.VM)
	if err != nil {
		return err
	}
	d.source = source
	if from.Tag != "" {
		snapshot, err := source.FindSnapshot(from.Tag)
		if err != nil {
			return err
		}
		source.Disks = snapshot.Disks
	}
	inherited := s.Spec(source, secrets).ForClone()
	settings := d.request.Settings
	if from.Confine != nil {
		if settings, err = from.Confine(settings, inherited.Policy()); err != nil {
			return err
		}
	}
	if d.spec, err = settings.Apply(inherited); err != nil {
		return err
	}
	if err := checkClone(from, source, d.spec, settings.Alters(inherited)); err != nil {
		return err
	}

	d.Config = d.spec.Config
	d.Image = source.Image
	d.ImageDigest = source.ImageDigest
	d.Downloads = s.Downloads.Partial(source.Downloads)
	d.history = s.ImageHistory(from.VM)
	d.hasIdentity = from.Warm || from.KeepIdentity
	// What was made from the source's resources is shared, unless the request names others.
	d.Disks = slices.Clone(source.Disks)
	d.Hardware.Identity = source.Hardware.Identity
	d.Hardware.Loader = source.Hardware.Loader
	d.Hardware.Firmware = source.Hardware.Firmware
	if source.Installer != nil && !d.request.Settings.Has(spec.Installer) {
		d.Installer = new(*source.Installer)
	}
	return nil
}

// checkClone refuses a clone that could not exist beside its source. altered are the settings in which it differs.
func checkClone(from Origin, source store.Record, clone spec.Spec, altered []spec.Setting) error {
	if source.Net.Mode == network.Tap && clone.Net.Mode == network.Tap && clone.Net.Tap == "" {
		return fault.Invalid.Errorf("vm %q has the TAP %s to itself; give the clone another with %s %s, or another %s",
			from.VM, source.Net.Tap, spec.Net.Name.Is(string(network.Tap)), spec.Tap.Name, spec.Net.Name)
	}
	if from.Warm {
		return checkWarm(from, source, clone, altered)
	}
	if !from.KeepIdentity {
		return nil
	}
	if slices.Contains(altered, spec.Setting(spec.Model)) {
		return fault.Invalid.Errorf("the serial number of vm %q belongs to the model %s, so a clone that keeps it cannot have another %s",
			from.VM, source.Hardware.Identity.Model, spec.Model.Name)
	}
	return checkSameMAC("this clone", source, clone)
}

func checkSameMAC(what string, source store.Record, clone spec.Spec) error {
	if source.Net.Mode != network.User || clone.Net.Mode != network.User {
		return fault.Invalid.Errorf("%s keeps its source's MAC, so both need %s, where each VM has a network of its own", what, spec.Net.Name.Is(string(network.User)))
	}
	return nil
}

// checkWarm refuses a warm clone that would differ from what the saved system knows.
func checkWarm(from Origin, source store.Record, clone spec.Spec, altered []spec.Setting) error {
	if from.Tag != "" {
		return fault.Invalid.Errorf("a snapshot holds no RAM, so %s and %s do not go together", warmField, vocab.Tag)
	}
	if source.Saved == nil {
		return notSuspended(from.VM)
	}
	if err := checkSameMAC("a warm clone", source, clone); err != nil {
		return err
	}
	if source.Hardware.Hugepages {
		return fault.Invalid.Errorf("warm clones share memory through a file, which %s rules out", spec.Hugepages.Name)
	}
	for _, setting := range altered {
		if about := setting.Describe(); about.SavedRAM {
			return fault.Invalid.Errorf("a warm clone goes on with the hardware, disks and boot settings of vm %q; to change %s, clone without %s", from.VM, about.Name, warmField)
		}
	}
	return nil
}

func notSuspended(name string) error {
	return fault.Conflict.Errorf("vm %q is not suspended; a warm clone needs %s first", name, vocab.Suspend.On(name))
}

// shareDisks gives the draft its source's disks, frozen, and keeps them under work.
func shareDisks(ctx context.Context, s *store.Store, work *layer.Work, d *draft) error {
	from := *d.request.Clone
	source, err := power.Acquire(ctx, s, from.VM)
	if err != nil {
		return err
	}
	defer source.Unlock()
	if source.VMID != d.source.VMID || source.Hardware != d.source.Hardware || !sameInstaller(source.Installer, d.source.Installer) {
		return fault.Conflict.Errorf("vm %q was changed while it was being cloned; try again", from.VM)
	}
	if from.Warm {
		if source.Saved == nil {
			return notSuspended(from.VM)
		}
		if d.Saved, err = power.ShareRAM(ctx, source); err != nil {
			return err
		}
		d.resolvedNames, _ = os.ReadFile(source.Folder.Path(state.ResolvedNames)) // without them the guest must look names up again
	}
	frozen, err := frozenDisks(ctx, source, from.Tag)
	if err != nil {
		return err
	}
	copy(d.Disks, frozen) // data disks of the clone's own follow
	if err := work.Keep(d.Files()...); err != nil {
		return err
	}
	if err := work.Lease.Keep(string(source.Hardware.Loader)); err != nil {
		return err
	}
	if d.Installer != nil {
		return addInstallerTop(work, d.Installer)
	}
	return nil
}

// frozenDisks returns the disks of a snapshot, or without a tag the disks as they are now.
func frozenDisks(ctx context.Context, vm *store.Locked, tag string) (store.Disks, error) {
	if tag == "" {
		return disk.Freeze(ctx, vm)
	}
	snapshot, err := vm.FindSnapshot(tag)
	return snapshot.Disks, err
}

func sameInstaller(a, b *store.Installer) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Layers, b.Layers)
}

package provision

import (
	"context"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// Set changes a VM's settings, all or none. Each takes effect when its declaration says.
func Set(ctx context.Context, s *store.Store, name string, change spec.Change) (spec.Status, error) {
	if err := change.CheckChangeable(); err != nil {
		return spec.Status{}, err
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return spec.Status{}, err
	}
	defer vm.Unlock()
	return setLocked(ctx, vm, change)
}

func setLocked(ctx context.Context, vm *store.Locked, change spec.Change) (spec.Status, error) {
	s, name := vm.Store, vm.Name
	secrets, err := s.Secrets(name)
	if err != nil {
		return spec.Status{}, err
	}
	before := s.Spec(vm.Record, secrets)
	after, err := change.Apply(before)
	if err != nil {
		return spec.Status{}, err
	}
	if err := checkResources(vm.Record, change); err != nil {
		return spec.Status{}, err
	}
	altered := change.Alters(before)
	if anyTakesEffect(spec.WhileStopped, altered) {
		if err := vm.RequireStopped("change its hardware or disks"); err != nil {
			return spec.Status{}, err
		}
	}

	next := vm.Record
	next.Config = after.Config
	next.StartedWith = startedWith(vm, altered)
	defer vm.DropUnusedSecrets(ctx)
	if after.Secrets != before.Secrets {
		if next.LoginChange, err = vm.StageSecrets(before.Secrets, after.Secrets); err != nil {
			return spec.Status{}, err
		}
	}
	save := func() error { return saveWithDisks(ctx, vm, next, change) }
	if err := power.ChangeNetwork(ctx, vm, before.Config, after.Config, save); err != nil {
		return spec.Status{}, err
	}
	result := status.Describe(s, vm.Record)
	if vm.Running() && slices.ContainsFunc(result.Pending.Given(), change.Has) {
		event.Noticef(ctx, "vm %q is running; the change holds from its next start", name)
	}
	return result, nil
}

func anyTakesEffect(when spec.When, settings []spec.Setting) bool {
	return slices.ContainsFunc(settings, func(s spec.Setting) bool { return s.Describe().When == when })
}

// startedWith returns what the record must remember of the running QEMU's config, once these settings are altered.
func startedWith(vm *store.Locked, altered []spec.Setting) *store.StartedWith {
	qemuID := vm.Store.Run(vm.Name).QEMU
	switch {
	case !qemuID.Alive():
		return nil
	case !anyTakesEffect(spec.AtNextStart, altered):
		return vm.StartedWith
	}
	return &store.StartedWith{QEMU: qemuID, Config: vm.ConfigOf(qemuID)}
}

// saveWithDisks makes the layers that a change calls for, and saves the record with them.
func saveWithDisks(ctx context.Context, vm *store.Locked, next store.Record, change spec.Change) error {
	work, err := vm.Store.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	if bytes, _ := spec.Storage.In(change); bytes > vm.Disks[store.SystemIndex].Size {
		if next.Disks, err = growSystemDisk(vm, work, bytes); err != nil {
			return err
		}
	}
	if source, given := spec.Installer.In(change); given {
		if err := attachInstaller(ctx, vm.Store, work, &next, source); err != nil {
			return err
		}
		if err := state.Remove(vm.Folder.Path(state.HostKey)); err != nil { // a new system has a new host key
			return err
		}
	}
	if err := vm.SaveAndFree(ctx, next); err != nil {
		return err
	}
	work.Done()
	return nil
}

// growSystemDisk returns the disks with a larger top on the system's. No layer changes, so the record alone decides.
func growSystemDisk(vm *store.Locked, work *layer.Work, bytes int64) (store.Disks, error) {
	written, err := vm.Store.WrittenLayers(vm.Disks)
	if err != nil {
		return nil, err
	}
	system := written[store.SystemIndex]
	if err := system.Grow(bytes); err != nil {
		return nil, err
	}
	if err := system.AddTop(work); err != nil {
		return nil, err
	}
	disks := slices.Clone(vm.Disks)
	disks[store.SystemIndex] = system
	return disks, nil
}

package provision

import (
	"context"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// Mount adds a mount to a VM. A running guest has it when this returns. One that the VM has already is no error.
func Mount(ctx context.Context, s *store.Store, name string, added mount.Mount) (spec.Status, error) {
	if err := access.AwaitBoot(ctx, s, name); err != nil {
		return spec.Status{}, err
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return spec.Status{}, err
	}
	defer vm.Unlock()
	if !slices.ContainsFunc(vm.Mounts, func(m mount.Mount) bool { return m.String() == added.String() }) {
		return setMounts(ctx, vm, append(slices.Clip(vm.Mounts), added))
	}
	if vm.Running() { // the guest may have unmounted it
		err = access.MountFolders(ctx, s, name, nil)
	}
	return status.Describe(s, vm.Record), err
}

// Unmount takes from a VM the mount on one of the guest's folders. Without force, a running guest must first let go of it.
func Unmount(ctx context.Context, s *store.Store, name, guestFolder string, force bool) (spec.Status, error) {
	guestFolder, err := mount.ParseGuestPath(guestFolder)
	if err != nil {
		return spec.Status{}, err
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return spec.Status{}, err
	}
	defer vm.Unlock()
	i := slices.IndexFunc(vm.Mounts, func(m mount.Mount) bool { return m.Guest == guestFolder })
	switch {
	case i < 0:
		return spec.Status{}, errNoMount(vm.Record, guestFolder)
	case force && vm.Running():
		err := power.RevokeMount(ctx, vm, vm.Mounts[i])
		return status.Describe(s, vm.Record), err
	}
	return setMounts(ctx, vm, mount.Without(vm.Mounts, vm.Mounts[i:i+1]))
}

func errNoMount(r store.Record, guestFolder string) error {
	if len(r.Mounts) == 0 {
		return fault.NotFound.Errorf("vm %q has no mounts", r.Name)
	}
	var folders []string
	for _, m := range r.Mounts {
		folders = append(folders, m.Guest)
	}
	return fault.NotFound.Errorf("vm %q has no mount on %s; its mounts are on %s", r.Name, guestFolder, strings.Join(folders, ", "))
}

func setMounts(ctx context.Context, vm *store.Locked, mounts []mount.Mount) (spec.Status, error) {
	var change spec.Change
	spec.Mounts.Set(&change, mounts)
	return setLocked(ctx, vm, change)
}

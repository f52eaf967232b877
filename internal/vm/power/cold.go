package power

import (
	"context"
	"errors"
	"fmt"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// resumeOrBoot is startQEMU. RAM from an image only saves time, so a VM that cannot resume with it boots cold.
func resumeOrBoot(ctx context.Context, vm *store.Locked, o spec.Start) (resumed bool, err error) {
	resumed = vm.Saved != nil
	err = startQEMU(ctx, vm, o)
	refusal, refused := errors.AsType[resumeError](err)
	if !refused || ctx.Err() != nil || vm.Saved == nil || !vm.Saved.FromImage {
		return resumed, err
	}
	WarnColdBoot(ctx, vm.Name, refusal.reason)
	next := vm.Record
	next.Saved = nil
	if err := vm.SaveAndFree(ctx, next); err != nil {
		return false, err
	}
	return false, startQEMU(ctx, vm, o)
}

// WarnColdBoot says why a VM does not get its image's RAM.
func WarnColdBoot(ctx context.Context, name string, reason error) {
	event.Warnf(ctx, "vm %q boots cold, since its image cannot be resumed here: %v", name, reason)
}

// CheckAccel says why a VM with this choice of accelerator should not take RAM that an image saved under another.
// Emulation is never chosen for an image's sake, since it is far slower than a boot.
func CheckAccel(choice spec.Accel, saved qemu.Accel) error {
	usable := qemu.KVM
	if choice == spec.TCG || choice == spec.Auto && host.KVM() != nil {
		usable = qemu.TCG
	}
	if usable != saved {
		return fmt.Errorf("it was saved under %s, not %s", saved, usable)
	}
	return nil
}

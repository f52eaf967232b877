package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/supervisor"
)

// Run creates and starts a VM, all or nothing.
func (m *Manager) Run(ctx context.Context, o CreateOptions, start StartOptions) (Started, error) {
	started, err := m.runFor(ctx, process.ID{}, o, start)
	started.hangUp()
	return started, err
}

// runFor is Run. With an owner the VM is temporary, and the caller must discard it.
func (m *Manager) runFor(ctx context.Context, owner process.ID, o CreateOptions, start StartOptions) (Started, error) {
	if o.Settings.Accel == Accel(qemu.KVM) { // say so before a long pull
		if _, err := o.Settings.Accel.resolve(); err != nil {
			return Started{}, err
		}
	}
	d, err := m.plan(ctx, o, start)
	if err == nil {
		err = tryPorts(supervisor.Run{SSH: d.SSH, Publish: d.Publish}, start.VNC, d.Net.Mode)
	}
	if err != nil {
		return Started{}, err
	}
	d.Owner, d.toStart = owner, true
	h, err := m.create(ctx, d, o)
	if err != nil {
		return Started{}, err
	}
	started, err := h.start(ctx, start)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		h.undoCreate(ctx)
	} else if h.temporary() {
		started.finisher, h.finisher = h.finisher, nil
	}
	h.release()
	if err != nil {
		return Started{}, err
	}
	if err = m.greet(ctx, &started, start); err == nil {
		return started, nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		err = m.saveEvidence(context.WithoutCancel(ctx), h.Name, err)
	}
	m.discard(ctx, started)
	return Started{}, err
}

// discard removes a VM that was started for nothing more, also after a cancellation.
func (m *Manager) discard(ctx context.Context, vm Started) {
	ctx, cancel := undoContext(ctx)
	defer cancel()
	defer vm.finisher.dismiss()
	vm.hangUp()
	if err := m.RemoveInstance(ctx, vm.Name, vm.VMID); err != nil {
		slog.Warn(fmt.Sprintf("could not remove vm %q: %v", vm.Name, err))
	}
}

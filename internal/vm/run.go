package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/supervisor"
)

// Run creates and starts a VM, all or nothing.
func (m *Manager) Run(ctx context.Context, o CreateOptions, start StartOptions) (Started, error) {
	var reaper reaper
	defer reaper.dismiss()
	started, err := m.runWith(ctx, o, start, &reaper)
	started.hangUp()
	return started, err
}

func (m *Manager) runWith(ctx context.Context, o CreateOptions, start StartOptions, reaper *reaper) (Started, error) {
	if o.Settings.Accel == Accel(qemu.KVM) { // say so before a long pull
		if _, err := o.Settings.Accel.resolve(); err != nil {
			return Started{}, err
		}
	}
	d, err := m.plan(o, start)
	if err == nil {
		err = tryPorts(supervisor.Run{SSH: d.SSH, Publish: d.Publish}, start.VNC, d.Net.Mode)
	}
	if err != nil {
		return Started{}, err
	}
	h, err := m.create(ctx, d, o, reaper)
	if err != nil {
		return Started{}, err
	}
	started, err := h.start(ctx, start)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		h.undoCreate(ctx)
	} else if !reaper.job {
		reaper.dismiss()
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
	vm.hangUp()
	if err := m.RemoveInstance(ctx, vm.Name, vm.VMID); err != nil {
		slog.Warn(fmt.Sprintf("could not remove vm %q: %v", vm.Name, err))
	}
}

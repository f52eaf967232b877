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
	started, err := m.runWith(ctx, o, start, nil)
	started.hangUp()
	return started, err
}

func (m *Manager) runWith(ctx context.Context, o CreateOptions, start StartOptions, announce func(*Record) error) (Started, error) {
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
	h, err := m.create(ctx, d, o, announce)
	if err != nil {
		return Started{}, err
	}
	started, err := h.start(ctx, start)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		h.undoCreate(ctx)
	}
	h.release()
	if err != nil {
		return Started{}, err
	}
	if err = m.greet(ctx, &started, start); err == nil {
		return started, nil
	}
	undo, cancel := undoContext(ctx)
	defer cancel()
	if !errors.Is(ctx.Err(), context.Canceled) {
		err = m.saveEvidence(undo, h.Name, err)
	}
	if undoErr := m.RemoveInstance(undo, h.Name, h.VMID); undoErr != nil {
		slog.Warn(fmt.Sprintf("could not remove vm %q again: %v", h.Name, undoErr))
	}
	return Started{}, err
}

package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// Saved is a suspended guest, and all that it depends on. QEMU itself would load it
// onto other disks, or other RAM, without a word.
type Saved struct {
	At     time.Time  `json:"at"`
	Stream layer.Name `json:"stream"`
	// RAM is set once there has been a warm clone. Stream then holds only the devices.
	RAM   layer.Name      `json:"ram,omitempty"`
	QEMU  qemu.Build      `json:"qemu"`
	Boot  supervisor.Boot `json:"boot"`
	Disks Disks           `json:"disks"`       // without their empty tops
	IP    netip.Addr      `json:"ip,omitzero"` // a resumed guest does not ask for one again
}

// Files lists the files that hold the guest. Saved may be nil.
func (s *Saved) Files() []layer.Name {
	switch {
	case s == nil:
		return nil
	case s.RAM == "":
		return []layer.Name{s.Stream}
	}
	return []layer.Name{s.Stream, s.RAM}
}

// Suspend saves a running guest and ends QEMU. If it fails, the guest runs on.
// A suspended VM is no error.
func (m *Manager) Suspend(ctx context.Context, name string) error {
	h, err := m.hold(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	switch {
	case h.Saved != nil:
		return nil
	case !h.Hardware.Suspendable:
		return fault.Conflict.Errorf("vm %q was not made with --suspendable; stop it, run `vm set --suspendable`, and start it again", name)
	case h.Installer != nil:
		return fault.Conflict.Errorf("vm %q has install media attached; stop it and run `vm set --installer none` first", name)
	}
	err = m.withMonitor(ctx, name, func(monitor *qemu.Monitor) error { return h.saveGuest(ctx, monitor) })
	// The record now says which it is to be: QEMU ends, or the guest goes on.
	undo, cancel := undoContext(ctx)
	defer cancel()
	if settleErr := h.settle(undo); settleErr != nil {
		return errors.Join(err, settleErr)
	}
	if err != nil && h.running() {
		return fmt.Errorf("vm %q was not suspended, and runs on: %w", name, err)
	}
	return err
}

func (h *held) saveGuest(ctx context.Context, monitor *qemu.Monitor) error {
	if status, err := monitor.Status(ctx); err != nil || status == qemu.IOError {
		return cmp.Or(err, fault.Conflict.Errorf("it is paused because the host's disk is full"))
	}
	work, err := h.m.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End()
	run := h.m.run(h.Name)
	saved := &Saved{At: time.Now().UTC(), Boot: run.Boot, IP: run.IP}
	if saved.QEMU, err = monitor.Build(ctx); err != nil {
		return err
	}
	if err := monitor.Pause(ctx); err != nil {
		return err
	}
	if saved.Stream, err = h.m.saveStream(ctx, work, monitor, qemu.Everything); err != nil {
		return err
	}
	if saved.Disks, err = h.contents(); err != nil {
		return err
	}
	next := h.Record
	next.Saved = saved
	if err := h.save(next); err != nil {
		return err
	}
	work.Done()
	return nil
}

func (m *Manager) saveStream(ctx context.Context, work *layer.Work, monitor *qemu.Monitor, contents qemu.Contents) (layer.Name, error) {
	name, file, err := work.Create(layer.Stream)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if err := monitor.Save(ctx, file, contents); err != nil {
		return "", err
	}
	return name, errors.Join(file.Sync(), state.Sync(m.Dir.Layers()))
}

package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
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

func (h *held) cannotResume(reason string) error {
	return fault.Conflict.Errorf("vm %q cannot resume, since %s; `vm stop --force %[1]s` discards its RAM, and it then boots cold", h.Name, reason)
}

// checkSaved refuses to put saved RAM on anything but what it left.
func (h *held) checkSaved(now supervisor.Boot, o StartOptions) error {
	// The kernel measures the rate anew at each boot, and KVM puts up with this much.
	const tscTolerancePPM = 250
	was := h.Saved.Boot
	disks, err := h.contents()
	if err != nil {
		return err
	}
	switch drift := now.TSCFrequency - was.TSCFrequency; {
	case o.ShowPicker || o.BootArgs != "":
		return h.cannotResume("--show-picker and --boot-args need a boot")
	case now.Accel != was.Accel:
		return h.cannotResume(fmt.Sprintf("it was suspended under %s, not %s", was.Accel, now.Accel))
	case now.CPU != was.CPU:
		return h.cannotResume("it was suspended with another CPU model")
	case max(drift, -drift)*1e6 > was.TSCFrequency*tscTolerancePPM:
		return h.cannotResume(fmt.Sprintf("it was suspended with a TSC rate of %d Hz, and this host has %d Hz", was.TSCFrequency, now.TSCFrequency))
	case now.Firmware != was.Firmware:
		return h.cannotResume("the firmware (OVMF) has changed")
	case now.Loader != was.Loader:
		return h.cannotResume("its loader has changed")
	case !disks.equal(h.Saved.Disks):
		return h.cannotResume("its disks have changed")
	}
	for _, file := range h.Saved.Files() {
		info, err := os.Stat(h.m.Layers.Path(file))
		if err != nil || file == h.Saved.RAM && info.Size() != h.Hardware.MemoryMiB<<20 {
			return h.cannotResume("its saved RAM is missing or cut short")
		}
	}
	return nil
}

// load reads the saved guest into a QEMU that waits for it, and whose log is in folder.
func (h *held) load(ctx context.Context, monitor *qemu.Monitor, folder state.Machine) error {
	build, err := monitor.Build(ctx)
	if err != nil {
		return err
	}
	if was := h.Saved.QEMU; build != was {
		return h.cannotResume(fmt.Sprintf("it was suspended by QEMU %s (%s), and this is QEMU %s (%s)", was.Version, was.Machine, build.Version, build.Machine))
	}
	stream, err := os.Open(h.m.Layers.Path(h.Saved.Stream))
	if err != nil {
		return err
	}
	defer stream.Close()
	err = monitor.Load(ctx, stream, qemu.Contents(h.Saved.RAM != ""))
	if errors.Is(err, qemu.ErrClosed) {
		return h.cannotResume("QEMU could not load it: " + qemu.LastWords(folder.Path(state.QEMULog)))
	}
	return err
}

// resume lets the saved guest go on. The record drops the RAM before the guest can
// write a byte, so that RAM never meets a changed disk.
func (h *held) resume(ctx context.Context) error {
	used := h.Saved.Files()
	err := h.m.withMonitor(ctx, h.Name, func(monitor *qemu.Monitor) error { return h.load(ctx, monitor, h.folder) })
	if err != nil {
		return err
	}
	next := h.Record
	next.Saved = nil
	if err := h.save(next); err != nil && h.Saved != nil {
		return err
	}
	// From here the guest exists only in QEMU, so nothing may make the caller undo the start.
	undo, cancel := undoContext(ctx)
	defer cancel()
	if err := h.settle(undo); err != nil {
		slog.Warn(fmt.Sprintf("vm %q is loaded but has not gone on (%v); try `vm start` again", h.Name, err))
	}
	h.m.Layers.Drop(used)
	return nil
}

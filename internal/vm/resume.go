package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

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

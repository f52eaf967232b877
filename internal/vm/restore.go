package vm

import (
	"context"
	"fmt"
	"syscall"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// RestoreOptions choose a snapshot to go back to.
type RestoreOptions struct {
	Tag   string // "" is the newest
	Force bool   // cut a running VM's power and start it again, or discard a suspended one's RAM
	VNC   *VNC   // for that start
}

// Restore puts a VM's disks back as a snapshot has them, and returns its tag. Every snapshot stays.
func (m *Manager) Restore(ctx context.Context, name string, o RestoreOptions) (string, error) {
	h, err := m.hold(ctx, name)
	if err != nil {
		return "", err
	}
	defer h.release()
	snapshot, err := h.snapshot(o.Tag)
	if err != nil {
		return "", err
	}
	run := m.run(name)
	restart, start := run.QEMU.Alive(), StartOptions{VNC: o.VNC}
	if err := start.check(h.Record, true); err != nil {
		return "", err
	}
	switch {
	case restart && !o.Force:
		return "", fault.Conflict.Errorf("vm %q is running; stop it first, or pass --force to cut its power and start it again", name)
	case h.Saved != nil && !o.Force:
		return "", fault.Conflict.Errorf("vm %q is suspended, and its RAM fits only its present disks; pass --force to discard that RAM", name)
	}
	if restart && o.VNC != nil && VNCBasePort+o.VNC.Display != int(run.VNC.Port()) {
		if err := tryPorts(supervisor.Run{}, o.VNC, h.Net.Mode); err != nil {
			return "", err
		}
	}
	if !restart {
		warnUnsavedVNC(o.VNC)
		return snapshot.Tag, h.restore(ctx, snapshot)
	}
	start.Accel = Accel(run.Boot.Accel)
	task := rewind{Tag: snapshot.Tag, QEMU: run.QEMU, Start: start}
	h.tryFinisher(ctx, &task)
	return snapshot.Tag, h.finishRewind(ctx, task)
}

// rewind is the restore of a running VM. It reaches a finisher by pipe, since it may hold a VNC password.
type rewind struct {
	Tag   string
	QEMU  process.ID // whose power is cut
	Start StartOptions
}

// finishRewind can begin anywhere in an earlier call that was killed.
func (h *held) finishRewind(ctx context.Context, task rewind) error {
	if now := h.m.run(h.Name).QEMU; now.Alive() && now != task.QEMU {
		return nil
	}
	snapshot, err := h.snapshot(task.Tag)
	if err == nil {
		err = h.restore(ctx, snapshot)
	}
	if err != nil {
		return err
	}
	if _, err := h.start(ctx, task.Start); err != nil {
		return fmt.Errorf("vm %q was restored, but did not start again: %w", h.Name, err)
	}
	return nil
}

func (h *held) restore(ctx context.Context, snapshot Snapshot) error {
	work, err := h.m.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End()
	next := h.Record
	next.Saved = nil
	if next.Disks, err = snapshot.Disks.withTops(work); err != nil {
		return err
	}
	if err := h.halt(ctx, syscall.SIGTERM); err != nil {
		return err
	}
	// The snapshot may be from before the guest made its present host key.
	if err := state.Remove(h.folder.Path(state.HostKey)); err != nil {
		return err
	}
	if err := h.replace(next); err != nil {
		return err
	}
	work.Done()
	return nil
}

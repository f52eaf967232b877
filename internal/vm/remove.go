package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
)

// Remove ends a VM at once and removes it with its network. A missing one is no error.
// With force it also removes one that is broken, or whose network will not tear down.
func (m *Manager) Remove(ctx context.Context, name string, force bool) error {
	if _, err := m.read(name); errors.Is(err, errMissing) && namePattern.MatchString(name) {
		if err := m.checkNotUpstream(name); err != nil {
			return err
		}
	} else if err == nil || force {
		m.hurryStop(name)
	}
	return m.removeIf(ctx, name, force, func(_ Record, unusable error) (bool, error) {
		if force {
			return true, nil
		}
		return unusable == nil, unusable
	})
}

// RemoveInstance is a forced Remove of the VM with this vmid, never of a later one with its name.
func (m *Manager) RemoveInstance(ctx context.Context, name, vmid string) error {
	return m.removeIf(ctx, name, true, func(r Record, _ error) (bool, error) { return r.VMID == vmid, nil })
}

func (m *Manager) removeIf(ctx context.Context, name string, force bool, wanted func(Record, error) (bool, error)) error {
	h, err := m.lock(ctx, name)
	if errors.Is(err, errMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	defer h.release()
	record, unusable := m.read(name)
	if errors.Is(unusable, errMissing) {
		return os.RemoveAll(string(h.folder)) // what a killed create or rm left
	}
	if ok, err := wanted(record, unusable); !ok {
		return err
	}
	if unusable == nil { // else gc finds its layers and its network
		if h.Record = record; h.running() && !h.temporary() { // a job's VM has its finisher
			h.tryFinisher(ctx, nil)
		}
	} else {
		slog.Info("`cocoon-macos gc` frees the disks and the network of a VM whose record could not be used")
	}
	return h.remove(ctx, force)
}

func (h *held) remove(ctx context.Context, force bool) error {
	if err := h.halt(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if h.VMID != "" {
		if err := network.Detach(ctx, h.m.Dir, h.VMID); err != nil && !force {
			return fmt.Errorf("the network of vm %q will not tear down (%w); --force removes the VM and leaves that to `cocoon-macos gc`", h.Name, err)
		} else if err != nil {
			slog.Warn(fmt.Sprintf("the network of vm %q did not tear down (%v); `cocoon-macos gc` tries again", h.Name, err))
		}
	}
	if err := state.Remove(h.folder.Path(state.Record)); err != nil {
		return err
	}
	h.m.Layers.Drop(h.Files())
	return os.RemoveAll(string(h.folder))
}

package vm

import (
	"context"
	"fmt"
	"os"
	"slices"

	"cocoon-macos/internal/layer"
)

// Examine checks the files of a VM that are not layers, and lends look its record
// while no command can change it.
func (m *Manager) Examine(ctx context.Context, name string, look func(r Record, running bool) error) error {
	h, err := m.hold(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	if err := look(h.Record, h.running()); err != nil {
		return err
	}
	if loader := h.Hardware.Loader; loader != "" {
		if _, err := os.Stat(m.Loaders.Path(loader)); err != nil {
			return fmt.Errorf("its loader is missing: %w", err)
		}
	}
	_, err = m.readSecrets(name)
	return err
}

// Writes reports whether the VM, when it runs, writes to this file.
func (r Record) Writes(file layer.Name) bool {
	return r.Installer != nil && !r.Installer.CD && r.Installer.Layers.Top() == file ||
		slices.ContainsFunc(r.Disks, func(d Disk) bool { return d.Layers.Top() == file })
}

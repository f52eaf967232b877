package vm

import (
	"context"
	"fmt"
	"os"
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

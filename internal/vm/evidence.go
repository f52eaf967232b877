package vm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"cocoon-macos/internal/state"
)

const keptFailures = 10

// saveEvidence keeps the screen and the logs of a VM that is about to be removed,
// and returns failure with the place added.
func (m *Manager) saveEvidence(ctx context.Context, name string, failure error) error {
	var logs bytes.Buffer
	if err := m.Logs(ctx, name, false, &logs); err != nil {
		return failure // someone removed it
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	folder := filepath.Join(m.Dir.Failures(), time.Now().UTC().Format("20060102T150405Z-")+name)
	err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "logs.txt"), logs.Bytes(), 0o600))
	if err != nil {
		slog.Warn("could not save the VM's logs: " + err.Error())
		return failure
	}
	saved := "its logs are"
	screen, err := m.Screenshot(ctx, name)
	if err == nil && os.WriteFile(filepath.Join(folder, "screen.png"), screen, 0o600) == nil {
		saved = "a screenshot and its logs are"
	}
	all, _ := state.Names(m.Dir.Failures()) // oldest first
	for _, old := range all[:max(0, len(all)-keptFailures)] {
		_ = os.RemoveAll(filepath.Join(m.Dir.Failures(), old))
	}
	return fmt.Errorf("%w; %s in %s", failure, saved, folder)
}

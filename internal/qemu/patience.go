package qemu

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

// How long a QEMU that is not stopped gets to answer one command.
const (
	answerLimit = 2 * time.Minute
	busyLimit   = time.Hour // once it has been given one of the slowCommands
)

// slowCommands flush the disks or move the guest's RAM. Later commands may have to wait behind them.
var slowCommands = []string{"stop", "cont", "quit", "transaction", "blockdev-reopen", "migrate", "migrate-incoming", "migrate_cancel"}

// Find returns the QEMU that works in a VM's folder, whether or not a run file names it. It is zero if none is seen.
func Find(folder state.Machine) process.ID {
	found := process.LoggingTo(folder.Path(state.QEMULog))
	if len(found) != 1 {
		return process.ID{}
	}
	return found[0]
}

// watch bounds a wait for QEMU to answer a command, or with "" to accept the connection.
func (m *Monitor) watch(ctx context.Context, command string) (context.Context, func()) {
	if slices.Contains(slowCommands, command) {
		m.busy.Store(true)
	}
	limit := answerLimit
	if m.busy.Load() {
		limit = busyLimit
	}
	if command == "" {
		return m.Watch(ctx, limit, "QEMU's monitor, which serves one command at a time")
	}
	return m.Watch(ctx, limit, "QEMU to answer "+command)
}

// Watch is wait.Watch for a wait for this QEMU.
func (m *Monitor) Watch(ctx context.Context, limit time.Duration, what string) (watched context.Context, stop func()) {
	return wait.Watch(ctx, limit, func() wait.Obstacle {
		if id := Find(state.Machine(filepath.Dir(m.path))); id.Stopped() {
			return wait.Obstacle{What: "QEMU, " + id.Describe(), Stopped: true}
		}
		return wait.Obstacle{What: what}
	})
}

package vm

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"

	"cocoon-macos/internal/process"
)

// ReapCommand is the hidden command of the cocoon-macos binary that calls Reap,
// with a VM's name and vmid.
const ReapCommand = "reap"

// runTemporary runs a VM for as long as use takes, and then removes it. If this
// process is killed at any moment, a reaper process removes it instead.
func (m *Manager) runTemporary(ctx context.Context, o CreateOptions, start StartOptions, use func(Started) error) error {
	var reaper *exec.Cmd
	defer func() {
		if reaper != nil && reaper.Process != nil {
			_ = reaper.Process.Kill()
			_ = reaper.Wait()
		}
	}()
	started, err := m.runWith(ctx, o, start, func(r *Record) (err error) {
		// After a host reboot there is no reaper; gc goes by the owner.
		if r.Owner, err = process.Identify(os.Getpid()); err != nil {
			return err
		}
		reaper = process.Detached(m.Executable, ReapCommand, "--state-dir", m.Dir.Root(), r.Name, r.VMID)
		if _, err := reaper.StdinPipe(); err != nil { // nothing is written; it closes when we die
			return err
		}
		return reaper.Start()
	})
	if err != nil {
		return err
	}
	defer func() {
		undo, cancel := undoContext(ctx)
		defer cancel()
		if err := m.RemoveInstance(undo, started.Name, started.VMID); err != nil {
			slog.Warn(fmt.Sprintf("could not remove vm %q: %v", started.Name, err))
		}
	}()
	defer started.hangUp()
	return use(started)
}

// Reap is the reaper process: it removes a temporary VM once its standard input ends.
func (m *Manager) Reap(ctx context.Context, name, vmid string) error {
	process.DropInherited(3)
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A signal that ended the owner, as when its service stops, may have reached us too.
	ctx, cancel := undoContext(ctx)
	defer cancel()
	return m.RemoveInstance(ctx, name, vmid)
}

package vm

import (
	"context"
	"io"
	"os"
	"os/exec"

	"cocoon-macos/internal/process"
)

// ReapCommand is the hidden command of the cocoon-macos binary that calls Reap,
// with a VM's name and vmid.
const ReapCommand = "reap"

// reaper is a process that removes a VM if this one is killed: a job's at any moment,
// and that of `run` until it has started.
type reaper struct {
	job bool
	cmd *exec.Cmd
}

// watch starts the reaper for a VM that does not exist yet. A nil reaper does nothing.
func (r *reaper) watch(m *Manager, record *Record) (err error) {
	if r == nil {
		return nil
	}
	if r.job { // after a host reboot there is no reaper, and gc goes by the owner
		if record.Owner, err = process.Identify(os.Getpid()); err != nil {
			return err
		}
	}
	cmd := process.Detached(m.Executable, ReapCommand, "--state-dir", m.Dir.Root(), record.Name, record.VMID)
	if _, err := cmd.StdinPipe(); err != nil { // nothing is written; it closes when we die
		return err
	}
	if err = cmd.Start(); err == nil {
		r.cmd = cmd
	}
	return err
}

// dismiss ends the reaper, and leaves the VM. Later calls do nothing.
func (r *reaper) dismiss() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
		r.cmd = nil
	}
}

// Reap is the reaper process: it removes a VM once its standard input ends.
func (m *Manager) Reap(ctx context.Context, name, vmid string) error {
	process.DropInherited(3)
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A signal that ended the owner, as when its service stops, may have reached us too.
	ctx, cancel := undoContext(ctx)
	defer cancel()
	return m.RemoveInstance(ctx, name, vmid)
}

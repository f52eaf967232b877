package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// FinishCommand is the hidden command of the cocoon-macos binary that calls Finish, with a VM's
// name and vmid. A server that runs on through an upgrade calls the new binary by this name.
const FinishCommand = "reap"

// finisher is a process that acts if this one is killed between two steps that must go
// together. It removes the VM, or with a rewind restores it and starts it again.
type finisher struct {
	cmd  *exec.Cmd
	pipe *os.File    // closes when we die
	lock *state.Lock // the finisher shares it, and so keeps it until its work is done
}

// Every command on a VM waits for finishingLock, and so never meets half of a killed one.
// Commands may use a job's VM, so its finisher has jobLock instead.
func finishingLock(name string) string { return "finishing-" + name }
func jobLock(vmid string) string       { return "job-" + vmid }

// startFinisher has the VM of r, which need not exist yet, watched until h is released.
func (h *held) startFinisher(ctx context.Context, r Record, task *rewind) (err error) {
	name := finishingLock(r.Name)
	if r.temporary() {
		name = jobLock(r.VMID)
	}
	f := &finisher{cmd: process.Detached(h.m.Executable, FinishCommand, "--state-dir", h.m.Dir.Root(), r.Name, r.VMID)}
	if f.lock, err = h.m.Dir.Lock(ctx, name); err != nil {
		return err
	}
	if err := f.start(task); err != nil {
		f.dismiss()
		return fmt.Errorf("cannot start a helper process: %w", err)
	}
	h.finisher = f
	return nil
}

func (f *finisher) start(task *rewind) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	f.pipe, f.cmd.Stdin, f.cmd.ExtraFiles = ours, theirs, []*os.File{f.lock.File()}
	// Written first, or a finisher could take a missing task for a removal. It fits the pipe.
	if err := json.NewEncoder(ours).Encode(task); err != nil {
		return err
	}
	return f.cmd.Start()
}

// tryFinisher is startFinisher for a command that must work on a host with no process to spare.
func (h *held) tryFinisher(ctx context.Context, task *rewind) {
	if err := h.startFinisher(ctx, h.Record, task); err != nil {
		slog.Debug(err.Error())
	}
}

// dismiss ends a finisher, if there is one, before it has done anything.
func (f *finisher) dismiss() {
	if f == nil {
		return
	}
	if f.cmd.Process != nil {
		_ = f.cmd.Process.Kill()
		_ = f.cmd.Wait()
	}
	_ = f.pipe.Close()
	f.lock.Unlock()
}

// Finish is the finisher process. It acts once its standard input ends.
func (m *Manager) Finish(ctx context.Context, name, vmid string) error {
	const lockFD = 3
	process.DropInherited(lockFD + 1)
	var task *rewind
	if err := json.NewDecoder(os.Stdin).Decode(&task); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A signal that ended the command, as when its service stops, may have reached us too.
	ctx, cancel := undoContext(ctx)
	defer cancel()
	h, err := m.lockNow(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	switch h.Record, err = m.read(name); {
	case errors.Is(err, errMissing):
		return os.RemoveAll(string(h.folder))
	case err != nil || h.VMID != vmid:
		return err
	case task != nil:
		return h.finishRewind(ctx, *task)
	}
	return h.remove(ctx, true)
}

// awaitName returns once a killed command no longer stands between a new VM and its name.
func (m *Manager) awaitName(ctx context.Context, name string) error {
	r, err := m.read(name)
	if err != nil {
		return nil // the caller finds it free, or taken by a broken VM
	}
	if !r.ownerGone() {
		return m.Dir.Await(ctx, finishingLock(name))
	}
	if err := m.Dir.Await(ctx, jobLock(r.VMID)); err != nil {
		return err
	}
	return m.RemoveInstance(ctx, name, r.VMID) // after a host reboot there is no finisher
}

package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// How long a process gets to end by itself before it is killed.
const (
	qemuGrace       = 20 * time.Second // it flushes the disks first
	supervisorGrace = 5 * time.Second
)

// held is a VM whose lock this process holds. Only a held VM is changed.
type held struct {
	m      *Manager
	lock   *state.Lock
	folder state.Machine
	Record
}

// lock takes the lock of a name, whether or not a VM has it.
func (m *Manager) lock(ctx context.Context, name string) (*held, error) {
	if !namePattern.MatchString(name) || !m.Dir.Exists() {
		return nil, notFound(name)
	}
	if err := m.Dir.Init(); err != nil { // a copy of the directory may lack its empty folders
		return nil, err
	}
	lock, err := m.Dir.Lock(ctx, state.MachineLock(name))
	if err != nil {
		return nil, err
	}
	return &held{m: m, lock: lock, folder: m.Dir.Machine(name), Record: Record{Name: name}}, nil
}

// hold locks a VM, reads its record, and finishes what a killed command left half done.
func (m *Manager) hold(ctx context.Context, name string) (*held, error) {
	h, err := m.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	if h.Record, err = m.read(name); err == nil {
		err = h.settle(ctx)
	}
	if err != nil {
		h.release()
		return nil, err
	}
	return h, nil
}

func (h *held) release() { h.lock.Unlock() }

// save replaces the record. Afterwards h has whichever one is on disk.
func (h *held) save(record Record) error {
	record.Version = recordVersion
	err := state.WriteRecord(h.m.Dir, h.folder.Path(state.Record), record)
	if err == nil {
		h.Record = record
		return nil
	}
	if stored, readErr := h.m.read(h.Name); readErr == nil {
		h.Record = stored
	}
	return fmt.Errorf("cannot write the record of vm %q: %w", h.Name, err)
}

// run returns the run file. An unreadable one is that of a VM that is not running.
func (m *Manager) run(name string) supervisor.Run {
	run, err := supervisor.ReadRun(m.Dir.Machine(name))
	if err != nil {
		slog.Debug(err.Error())
	}
	return run
}

func (h *held) running() bool { return h.m.run(h.Name).QEMU.Alive() }

// requireOff refuses a change that would pull the ground from under a guest.
func (h *held) requireOff(change string) error {
	switch {
	case h.running():
		return fault.Conflict.Errorf("vm %q is running; stop it before you %s", h.Name, change)
	case h.Saved != nil:
		return fault.Conflict.Errorf("vm %q is suspended; before you %s, start and stop it, or discard its RAM with `vm stop --force`", h.Name, change)
	}
	return nil
}

// Settle finishes or undoes what a killed command was doing to a running VM.
func (m *Manager) Settle(ctx context.Context, name string) error {
	h, err := m.hold(ctx, name)
	if err == nil {
		h.release()
	}
	return err
}

// settle brings QEMU in line with the record, which is always written first. With
// saved RAM in the record, QEMU must go; without, it must run, on the recorded tops.
func (h *held) settle(ctx context.Context) error {
	if !h.running() {
		return h.endStray(ctx, false)
	}
	if h.Saved != nil {
		return h.halt(ctx, syscall.SIGKILL)
	}
	err := h.m.withMonitor(ctx, h.Name, func(monitor *qemu.Monitor) error {
		status, err := monitor.Status(ctx)
		if err != nil {
			return err
		}
		if status != qemu.Running && status != qemu.IOError {
			if err := errors.Join(monitor.CancelSave(ctx), monitor.Continue(ctx)); err != nil {
				return err
			}
		}
		return monitor.SwitchTops(ctx, h.m.drives(h.Disks), host.IOUring())
	})
	if err != nil && h.ending(ctx) {
		return nil
	}
	return err
}

// ending reports whether QEMU stopped answering because it was about to exit.
func (h *held) ending(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, supervisorGrace)
	defer cancel()
	return h.m.run(h.Name).QEMU.Wait(ctx) == nil
}

// halt ends QEMU, if it runs, and returns once the supervisor and its ports are gone
// too. SIGTERM is a power cut; SIGKILL also loses what QEMU had not flushed.
func (h *held) halt(ctx context.Context, signal syscall.Signal) error {
	run := h.m.run(h.Name)
	wasAlive := run.QEMU.Alive()
	if err := run.QEMU.Signal(signal); err != nil {
		return err
	}
	_ = run.Supervisor.Signal(syscall.SIGCONT) // a stopped one would keep its ports until it is killed
	if err := cmp.Or(run.QEMU.Finish(ctx, qemuGrace), run.Supervisor.Finish(ctx, supervisorGrace), h.endStray(ctx, true)); err != nil {
		return err
	}
	if run = h.m.run(h.Name); run.QEMU.PID == 0 {
		return nil
	}
	// No supervisor lived to see the end.
	supervisor.Tidy(h.folder, run.Net)
	ended := supervisor.Run{LastExit: &unseenExit}
	if wasAlive {
		ended = supervisor.Ended(supervisor.Killed, "")
	}
	h.noteExit(ended)
	return nil
}

func (h *held) noteExit(ended supervisor.Run) {
	if err := ended.Write(h.m.Dir, h.folder); err != nil {
		slog.Debug("cannot note why the VM ended: " + err.Error())
	}
}

// replace is save, after which it frees the files that only the old record needed.
func (h *held) replace(record Record) error {
	old, kept := h.Files(), record.Files()
	if err := h.save(record); err != nil {
		return err
	}
	h.m.Layers.Drop(slices.DeleteFunc(old, func(file layer.Name) bool { return slices.Contains(kept, file) }))
	return nil
}

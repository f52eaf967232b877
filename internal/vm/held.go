package vm

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// held is a VM whose lock this process holds. Only a held VM is changed.
type held struct {
	m        *Manager
	lock     *state.Lock
	folder   state.Machine
	finisher *finisher // dismissed with the lock
	Record
}

// lock takes the lock of a name, whether or not a VM has it, after the finisher of a killed command.
func (m *Manager) lock(ctx context.Context, name string) (*held, error) {
	for {
		h, err := m.lockNow(ctx, name)
		if err != nil || !m.Dir.Held(finishingLock(name)) {
			return h, err
		}
		h.release()
		if err := m.Dir.Await(ctx, finishingLock(name)); err != nil {
			return nil, err
		}
	}
}

func (m *Manager) lockNow(ctx context.Context, name string) (*held, error) {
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

func (h *held) release() {
	h.finisher.dismiss()
	h.finisher = nil
	h.lock.Unlock()
}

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

// replace is save, after which it frees the files that only the old record needed.
func (h *held) replace(record Record) error {
	old, kept := h.Files(), record.Files()
	if err := h.save(record); err != nil {
		return err
	}
	h.m.Layers.Drop(slices.DeleteFunc(old, func(file layer.Name) bool { return slices.Contains(kept, file) }))
	return nil
}

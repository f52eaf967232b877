// Package finisher starts a process that acts if this one is killed between two steps that must go together.
// What that process then does is in package cleanup.
package finisher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"syscall"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Command is the hidden command of the cocoon-macos binary that is the finisher. It takes a VM's name and vmid.
const Command = "finish"

// Restore is the task of restoring a running VM and starting it again. Without one, a finisher removes the VM.
// It travels by pipe, since it may hold a VNC password. A server that runs on through an upgrade
// sends it to the new binary, so its field names must stay.
type Restore struct {
	Tag   string
	QEMU  process.ID // whose power is cut
	Start spec.Start
}

// Finisher is a started finisher process. It waits on a pipe, and acts once that closes.
type Finisher struct {
	cmd  *exec.Cmd
	pipe *os.File    // closes when we die
	lock *state.Lock // the finisher shares it, and so keeps it until its work is done
}

// Start has the VM of r, which need not exist yet, watched until Dismiss. The caller holds the VM's lock.
func Start(ctx context.Context, s *store.Store, r store.Record, task *Restore) (*Finisher, error) {
	lockName := state.FinishingLock(r.Name)
	if r.Temporary() {
		lockName = store.JobLock(r.VMID)
	}
	lock, err := s.Dir.Lock(ctx, lockName)
	if err != nil {
		return nil, err
	}
	f := &Finisher{cmd: process.Detached(s.Executable, Command, "--state-dir", s.Dir.Root(), r.Name, r.VMID), lock: lock}
	if err := f.start(task); err != nil {
		f.Dismiss()
		return nil, fmt.Errorf("cannot start a helper process: %w", err)
	}
	return f, nil
}

// TryStart is Start for a verb that must work on a host with no process to spare. It may return nil.
// A temporary VM gets none: its owner's finisher holds the lock, and removes the VM in whatever state it is.
func TryStart(ctx context.Context, vm *store.Locked, task *Restore) *Finisher {
	if vm.Temporary() {
		return nil
	}
	f, err := Start(ctx, vm.Store, vm.Record, task)
	if err != nil {
		slog.Debug(err.Error())
	}
	return f
}

func (f *Finisher) start(task *Restore) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	f.pipe = ours
	f.cmd.Stdin = theirs
	f.cmd.ExtraFiles = []*os.File{f.lock.File()}
	// The task is written first, or a finisher could take a missing one for a removal. It fits in the pipe.
	if err := json.NewEncoder(ours).Encode(task); err != nil {
		return err
	}
	return f.cmd.Start()
}

// OnlyIfTemporary tells the finisher of a job to leave the VM if its record is no longer temporary.
// One write of the record then decides whether the VM stays.
func (f *Finisher) OnlyIfTemporary() error {
	err := json.NewEncoder(f.pipe).Encode(true)
	if errors.Is(err, syscall.EPIPE) { // a finisher that has died removes nothing
		return nil
	}
	return err
}

// Dismiss ends the finisher before it has done anything. f may be nil.
func (f *Finisher) Dismiss() {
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

// HandOver has the finisher do its work now, as if this process had died. It takes the place of Dismiss. f may be nil.
func (f *Finisher) HandOver() {
	if f == nil {
		return
	}
	_ = f.pipe.Close()
	go func() {
		_ = f.cmd.Wait()
		f.lock.Unlock()
	}()
}

// Task is what a finisher has read from its pipe.
type Task struct {
	Restore         *Restore // nil for a removal
	OnlyIfTemporary bool
}

// AwaitTask is called in the finisher process. It returns once the watched command has died.
func AwaitTask() (Task, error) {
	const lockFD = 3
	process.DropInherited(lockFD + 1)
	var task Task
	pipe := json.NewDecoder(os.Stdin)
	if err := pipe.Decode(&task.Restore); err != nil && !errors.Is(err, io.EOF) {
		return Task{}, err
	}
	_ = pipe.Decode(&task.OnlyIfTemporary) // most commands send no more
	_, _ = io.Copy(io.Discard, os.Stdin)
	return task, nil
}

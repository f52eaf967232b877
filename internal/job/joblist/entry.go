package joblist

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
)

// record is one line of a job's file.
type record struct {
	Job
	// FollowsVM marks a job that lives as long as its VM runs, with or without a process.
	FollowsVM bool      `json:"follows_vm,omitempty"`
	Changed   time.Time `json:"changed"`
}

// Entry is a job's own handle on its row. It is safe for concurrent use, and does nothing after End or Detach.
type Entry struct {
	mu     sync.Mutex
	file   *os.File // nil if the job is not listed
	record record
}

// Begin lists a job that lives as long as this process. The caller must End or Detach it.
func Begin(s *store.Store, about Description) *Entry {
	now := time.Now().UTC()
	job := Job{ID: state.RandomID(), Description: about.cleaned(), State: Starting, Created: now, Admitted: now}
	file, err := create(s.Dir, job.ID)
	if err != nil {
		slog.Debug("cannot list the job: " + err.Error())
	}
	e := &Entry{file: file}
	e.update(func(r *record) { r.Job = job })
	prune(s)
	return e
}

func create(dir state.Dir, id string) (*os.File, error) {
	if err := dir.Init(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir.Jobs(), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir.Jobs(), id), os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// Readers try the lock only of a file that has a line, so it is free.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Resume returns the entry of the detached job in the VM with this vmid. If there is none, the entry does nothing.
// The caller must End or Detach it.
func Resume(s *store.Store, vmid string) *Entry {
	records, _ := readAll(s.Dir) // an unreadable list has no such job
	for _, r := range records {
		if r.VMID != vmid || !r.FollowsVM || r.State.Final() {
			continue
		}
		file, err := os.OpenFile(filepath.Join(s.Dir.Jobs(), r.ID), os.O_WRONLY|os.O_APPEND, 0)
		if err == nil {
			return &Entry{file: file, record: r}
		}
	}
	return &Entry{}
}

// Observing returns the context in which to start the job's VM, so that the list shows its wait for a place.
func (e *Entry) Observing(ctx context.Context) context.Context {
	return capacity.Observe(ctx, e.SetWait)
}

// SetWait notes what the job waits for, or that it no longer waits.
func (e *Entry) SetWait(w capacity.Wait) {
	e.update(func(r *record) {
		r.VM = w.VM
		r.VMID = w.VMID
		r.WaitingFor = w.For
		if w.For == "" {
			r.State = Starting
			r.Admitted = r.Changed
		} else {
			r.State = Waiting
			r.Admitted = time.Time{}
		}
	})
}

// Running notes that the job's VM is ready.
func (e *Entry) Running(vm, vmid string) {
	e.update(func(r *record) {
		r.State = Running
		r.VM = vm
		r.VMID = vmid
		r.Started = r.Changed
	})
}

// SetTitle names a job that was not known when its VM was started.
func (e *Entry) SetTitle(title string) {
	e.update(func(r *record) { r.Title = shortened(title) })
}

// SetExitCode notes the code of a command that has ended.
func (e *Entry) SetExitCode(code int) {
	e.update(func(r *record) { r.ExitCode = &code })
}

// Detach lets a Running job outlive this process. It is then alive as long as its VM runs.
func (e *Entry) Detach() {
	e.update(func(r *record) { r.FollowsVM = true })
	e.close()
}

// End gives the job its outcome. With no failure it has succeeded, unless its exit code is set and not 0.
// Only the kind of a failure is kept, since its text may quote a command.
func (e *Entry) End(failure error) {
	e.update(func(r *record) {
		r.Ended = r.Changed
		r.WaitingFor = ""
		switch {
		case errors.Is(failure, context.Canceled):
			r.State = Cancelled
		case failure != nil:
			r.State = Failed
			r.Failure = fault.KindOf(failure)
		case r.ExitCode != nil && *r.ExitCode != 0:
			r.State = Failed
		default:
			r.State = Succeeded
		}
	})
	e.close()
}

func (e *Entry) update(change func(*record)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file == nil {
		return
	}
	e.record.Changed = time.Now().UTC()
	change(&e.record)
	line, err := json.Marshal(e.record)
	if err == nil {
		// The line begins with its break, so that one which a full disk cut short does not spoil the next.
		_, err = e.file.Write(append([]byte("\n"), line...))
	}
	if err != nil {
		slog.Debug("cannot update the job list: " + err.Error())
	}
}

func (e *Entry) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file != nil {
		_ = e.file.Close()
		e.file = nil
	}
}

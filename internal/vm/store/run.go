package store

import (
	"fmt"
	"log/slog"
	"time"

	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
)

// Run returns a VM's run file. An unreadable one is that of a VM that is not running.
func (s *Store) Run(name string) supervisor.Run {
	run, err := supervisor.ReadRun(s.Dir.Machine(name))
	if err != nil {
		slog.Debug(err.Error())
	}
	return run
}

// UnwatchedExit is the end of a run that no supervisor saw.
func UnwatchedExit() *supervisor.Exit {
	return &supervisor.Exit{Reason: supervisor.Unknown, Detail: "it ended unwatched, as when the host goes down"}
}

// RecordExit writes the run file of a VM that has ended. It may fail, as on a full disk, and the VM has still ended.
func (vm *Locked) RecordExit(ended supervisor.Run) {
	if err := ended.Write(vm.Store.Dir, vm.Folder); err != nil {
		slog.Debug("cannot record why the VM ended: " + err.Error())
	}
}

const failedStartVersion = 1

type failedStartFile struct {
	Version int `json:"version"`
	spec.FailedStart
}

// FailedStart returns why a VM's latest start failed, or nil if it did not.
func (s *Store) FailedStart(name string) *spec.FailedStart {
	file, err := state.ReadRecord[failedStartFile](s.Dir.Machine(name).Path(state.FailedStart), failedStartVersion)
	if err != nil {
		return nil
	}
	return &file.FailedStart
}

// RecordFailedStart keeps why a start failed. Its caller reports that reason too, so a failed write loses little.
// Any front may show it later, so it is not spelled in the words of the one that made the start.
func (vm *Locked) RecordFailedStart(failure error) {
	file := failedStartFile{Version: failedStartVersion, FailedStart: spec.FailedStart{Reason: failure.Error(), At: time.Now().UTC()}}
	if err := state.WriteRecord(vm.Store.Dir, vm.Folder.Path(state.FailedStart), file); err != nil {
		slog.Debug("cannot record why the start failed: " + err.Error())
	}
	if log, err := logfile.Append(vm.Folder.Path(state.EventLog)); err == nil {
		fmt.Fprintf(log, "%s the start failed: %s\n", file.At.Format(time.RFC3339), file.Reason)
		_ = log.Close()
	}
}

// ForgetFailedStart is called as a new start begins.
func (vm *Locked) ForgetFailedStart() {
	if err := state.Remove(vm.Folder.Path(state.FailedStart)); err != nil {
		slog.Debug("cannot forget why an earlier start failed: " + err.Error())
	}
}

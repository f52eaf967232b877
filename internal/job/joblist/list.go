package joblist

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
)

const (
	// History is how many ended jobs are listed.
	History = 100
	// pruneAt leaves room above History, so that few jobs pay for a reading of the whole list.
	pruneAt = History + 50
	// emptyGrace is how long a new job may take to write its first line.
	emptyGrace = time.Hour
)

// List returns every job that has not ended and the latest that have, oldest first.
func List(s *store.Store) ([]Job, error) {
	live, ended, err := survey(s)
	jobs := []Job{}
	for _, r := range slices.Concat(live, ended[:min(len(ended), History)]) {
		jobs = append(jobs, r.Job)
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return a.Created.Compare(b.Created) })
	return jobs, err
}

// survey sorts the jobs into those that live and those that have ended, the latest of which come first.
func survey(s *store.Store) (live, ended []record, err error) {
	records, err := readAll(s.Dir)
	for _, r := range records {
		if !r.State.Final() && !hasProcess(s.Dir, r.ID) {
			r = afterItsProcess(s, r)
		}
		if r.State.Final() {
			ended = append(ended, r)
		} else {
			live = append(live, r)
		}
	}
	slices.SortStableFunc(ended, func(a, b record) int { return b.Changed.Compare(a.Changed) })
	return live, ended, err
}

// afterItsProcess returns what has become of a job that was read with no outcome, and has no process now.
func afterItsProcess(s *store.Store, r record) record {
	if latest, ok := read(s.Dir, r.ID); ok { // it may have ended or detached meanwhile
		r = latest
	}
	if r.State.Final() || r.FollowsVM && vmRuns(s, r) {
		return r
	}
	r.State = Killed
	r.WaitingFor = ""
	return r
}

func hasProcess(dir state.Dir, id string) bool {
	file, err := os.Open(filepath.Join(dir.Jobs(), id))
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func vmRuns(s *store.Store, r record) bool {
	vm, err := s.ReadToShow(r.VM)
	return err == nil && vm.VMID == r.VMID && s.Run(r.VM).QEMU.Alive()
}

func readAll(dir state.Dir) ([]record, error) {
	ids, err := state.Names(dir.Jobs())
	var records []record
	for _, id := range ids {
		if r, ok := read(dir, id); ok {
			records = append(records, r)
		}
	}
	return records, err
}

// read returns the last whole line of a job's file. After a loss of power there may be none.
func read(dir state.Dir, id string) (record, bool) {
	if !state.IsID(id) {
		return record{}, false
	}
	data, _ := os.ReadFile(filepath.Join(dir.Jobs(), id)) // it may have been pruned
	for _, line := range slices.Backward(bytes.Split(data, []byte("\n"))) {
		var r record
		if json.Unmarshal(line, &r) == nil && r.ID == id {
			return r, true
		}
	}
	return record{}, false
}

// prune removes the files of jobs that are past History, and those that say nothing. What it misses, the next one finds.
func prune(s *store.Store) {
	ids, _ := state.Names(s.Dir.Jobs())
	if len(ids) <= pruneAt {
		return
	}
	live, ended, _ := survey(s)
	listed := map[string]bool{}
	for _, r := range slices.Concat(live, ended) {
		listed[r.ID] = true
	}
	for _, r := range ended[min(len(ended), History):] {
		_ = os.Remove(filepath.Join(s.Dir.Jobs(), r.ID))
	}
	for _, id := range ids {
		if listed[id] || !state.IsID(id) {
			continue
		}
		path := filepath.Join(s.Dir.Jobs(), id)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > emptyGrace {
			_ = os.Remove(path)
		}
	}
}

package joblist

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
)

func newStore(t *testing.T) *store.Store {
	s, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func list(t *testing.T, s *store.Store) []Job {
	t.Helper()
	jobs, err := List(s)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestOutcomes(t *testing.T) {
	for _, test := range []struct {
		name    string
		end     func(*Entry)
		state   State
		failure fault.Kind
	}{
		{"it goes on", func(*Entry) {}, Running, ""},
		{"no code", func(e *Entry) { e.End(nil) }, Succeeded, ""},
		{"a code", func(e *Entry) { e.SetExitCode(1); e.End(nil) }, Failed, ""},
		{"a timeout", func(e *Entry) { e.End(fault.Timeout.Errorf("late")) }, Failed, fault.Timeout},
		{"a signal", func(e *Entry) { e.End(fmt.Errorf("a signal: %w", context.Canceled)) }, Cancelled, ""},
		{"a second end", func(e *Entry) { e.End(nil); e.End(errors.New("late")) }, Succeeded, ""},
		{"its process dies", (*Entry).close, Killed, ""},
		{"it follows a VM that is gone", (*Entry).Detach, Killed, ""},
	} {
		s := newStore(t)
		entry := Begin(s, Description{Kind: Command})
		entry.Running("mac", state.RandomID())
		test.end(entry)
		if jobs := list(t, s); len(jobs) != 1 || jobs[0].State != test.state || jobs[0].Failure != test.failure {
			t.Errorf("%s: the list is %+v, want one job that is %s", test.name, jobs, test.state)
		}
		entry.close()
	}
}

func TestALaterProcessEndsADetachedJob(t *testing.T) {
	s := newStore(t)
	vmid := state.RandomID()
	entry := Begin(s, Description{Kind: GitLab})
	entry.Running("mac", vmid)
	entry.Detach()
	stage := Resume(s, vmid)
	stage.SetExitCode(7)
	stage.Detach()
	Resume(s, state.RandomID()).End(nil)
	Resume(s, vmid).End(nil)
	if jobs := list(t, s); len(jobs) != 1 || jobs[0].State != Failed || *jobs[0].ExitCode != 7 {
		t.Errorf("the list is %+v", jobs)
	}
}

func TestTheHistoryIsBoundedAndKeepsEveryLiveJob(t *testing.T) {
	s := newStore(t)
	oldest := Begin(s, Description{Title: "oldest"})
	defer oldest.End(nil)
	const count = 2 * pruneAt
	for i := range count {
		entry := Begin(s, Description{Title: fmt.Sprint(i)})
		if i%2 == 0 {
			entry.End(nil)
		}
		entry.close()
	}
	jobs := list(t, s)
	if len(jobs) != History+1 || jobs[0].Title != "oldest" || jobs[1].Title != fmt.Sprint(count-History) {
		t.Errorf("%d jobs are listed, from %+v", len(jobs), jobs[:2])
	}
	if files, _ := state.Names(s.Dir.Jobs()); len(files) > pruneAt {
		t.Errorf("%d files are kept", len(files))
	}
}

func TestAFileThatWasCutShortShowsWhatIsLeft(t *testing.T) {
	s := newStore(t)
	entry := Begin(s, Description{})
	entry.End(nil)
	path := filepath.Join(s.Dir.Jobs(), entry.record.ID)
	info, err := os.Stat(path)
	if err != nil || os.Truncate(path, info.Size()-1) != nil {
		t.Fatal("cannot cut the file")
	}
	if jobs := list(t, s); len(jobs) != 1 || jobs[0].State != Killed {
		t.Errorf("without its end the list is %+v", jobs)
	}
	if err := os.Truncate(path, 0); err != nil || len(list(t, s)) != 0 {
		t.Errorf("an empty file is listed (%v)", err)
	}
}

func TestADescriptionLosesCredentialsAndLength(t *testing.T) {
	got := Description{Source: "https://me:secret@example.com/mac.qcow2?signature=secret#secret", Title: strings.Repeat("é", maxText)}.cleaned()
	if got.Source != "https://example.com/mac.qcow2" || got.Title != strings.Repeat("é", maxText/2)+"…" {
		t.Errorf("got %+v", got)
	}
}

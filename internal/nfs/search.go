//go:build linux

package nfs

import (
	"context"
	"errors"
	"sync"
	"time"
)

// search is the state of the walks through the whole folder. One is needed after a restart, and
// when the host has moved a file to another directory or deleted it.
//
// A walk notes every file, so it also answers for all other handles that were lost before it. Only
// one runs at a time, and a rest as long as itself follows it. So no client can make the server
// spend more than half of one core on them.
type search struct {
	turn      chan struct{} // held for a walk
	restUntil time.Time     // guarded by turn

	mutex   sync.Mutex
	walking bool
	pending []fileID // directories still to be read
}

// maxPending bounds the directories that wait to be read. The index could not hold more.
const maxPending = maxTableSlots

// visit adds a directory to the walk, if there is one.
func (s *search) visit(dir fileID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.walking && len(s.pending) < maxPending {
		s.pending = append(s.pending, dir)
	}
}

func (s *search) next() (fileID, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.pending) == 0 {
		return 0, false
	}
	last := len(s.pending) - 1
	dir := s.pending[last]
	s.pending = s.pending[:last]
	return dir, true
}

func (s *search) setWalking(walking bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.walking, s.pending = walking, nil
}

// searchFor opens a file that is not where it was last seen.
func (f *folder) searchFor(ctx context.Context, id fileID) (*node, error) {
	select {
	case f.search.turn <- struct{}{}:
		defer func() { <-f.search.turn }()
	case <-time.After(searchTimeout):
		return nil, statusRetryLater
	}
	// The walk that this call waited for may have settled it.
	file, err := f.findKnown(id)
	for range maxSearches {
		if !errors.Is(err, errLost) {
			return file, err
		}
		w := walk{folder: f, wanted: id}
		if err := w.run(ctx); err != nil {
			return nil, err
		}
		file, err = f.findKnown(id)
		if errors.Is(err, errLost) && !w.sawWanted && !w.disturbed {
			return nil, statusStale
		}
	}
	if errors.Is(err, errLost) {
		return nil, statusStale
	}
	return file, err
}

// walk is one pass through the folder.
type walk struct {
	*folder
	wanted    fileID
	read      int // entries so far
	sawWanted bool
	disturbed bool // a directory went away before it was read, so its files may have been missed
}

func (w *walk) run(ctx context.Context) error {
	select {
	case <-time.After(time.Until(w.search.restUntil)):
	case <-ctx.Done():
		return statusRetryLater
	}
	began := time.Now()
	defer func() { w.search.restUntil = time.Now().Add(time.Since(began)) }()
	w.search.setWalking(true)
	defer w.search.setWalking(false)
	w.index.beginSearch()

	for id, more := w.root.id, true; more && w.read < maxSearchEntries; id, more = w.search.next() {
		err := w.readDirectory(id)
		// A shortage of descriptors or memory must not make files look deleted.
		if ctx.Err() != nil || statusOf(err) == statusRetryLater {
			return statusRetryLater
		}
		if errors.Is(lostIfMoved(err), errLost) {
			w.disturbed = true
		}
	}
	if !w.disturbed {
		w.index.trustSearch()
	}
	return nil
}

func (w *walk) readDirectory(id fileID) error {
	w.read++
	dir, err := w.openDirectory(id, 0)
	if err != nil {
		return err
	}
	defer dir.close()
	for found, err := range w.entries(dir, 0, largeListing) {
		if err != nil || w.read >= maxSearchEntries {
			return err
		}
		w.read++
		if found.isDot() || found.id == w.root.id {
			continue
		}
		if found.isDirectory || found.id == w.wanted {
			w.index.noteName(dir, found)
		} else {
			w.index.note(dir, found)
		}
		if found.isDirectory {
			w.search.visit(found.id)
		}
		if found.id == w.wanted {
			w.sawWanted = true
		}
	}
	return nil
}

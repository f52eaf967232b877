//go:build linux

package nfs

import (
	"context"
	"errors"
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
}

// searchFor opens a file that is not where it was last seen.
func (f *folder) searchFor(ctx context.Context, id fileID) (*node, error) {
	select {
	case f.search.turn <- struct{}{}:
		defer func() { <-f.search.turn }()
	case <-time.After(searchTurnTimeout):
		return nil, statusRetryLater
	}
	// The walk that this call waited for may have settled it.
	file, err := f.findKnown(id)
	for walks := 0; errors.Is(err, errLost); walks++ {
		if walks == maxWalks {
			return nil, statusStale
		}
		w := f.newWalk(id)
		if err := w.run(ctx); err != nil {
			return nil, err
		}
		file, err = f.findKnown(id)
		if errors.Is(err, errLost) && !w.sawWanted {
			return nil, statusStale
		}
	}
	return file, err
}

// walk notes the place of every file in the folder.
//
// Meanwhile a file can move from a directory that is yet to be read into one that has been. So
// further passes read again the directories that have changed.
type walk struct {
	*folder
	wanted    fileID
	sawWanted bool

	directories []fileID
	wasRead     []bool    // for each of the directories
	lastPass    time.Time // when it began
	entriesLeft int
	deadline    time.Time
}

// clockSlack is how far a file's times may lag behind the clock.
const clockSlack = 20 * time.Millisecond

func (f *folder) newWalk(wanted fileID) *walk {
	return &walk{folder: f, wanted: wanted, directories: []fileID{f.root.id}, wasRead: []bool{false}, entriesLeft: maxWalkEntries}
}

func (w *walk) run(ctx context.Context) error {
	select {
	case <-time.After(time.Until(w.search.restUntil)):
	case <-ctx.Done():
		return statusRetryLater
	}
	began := time.Now()
	defer func() { w.search.restUntil = time.Now().Add(time.Since(began)) }()
	w.deadline = began.Add(maxWalkTime)
	w.index.beginSearch()
	for range maxPasses {
		readAny, err := w.pass(ctx)
		if err != nil {
			return err
		}
		if !readAny {
			break
		}
	}
	w.index.trustSearch()
	return nil
}

// pass reads the directories that are new, or have changed since the last pass began.
func (w *walk) pass(ctx context.Context) (readAny bool, err error) {
	since := w.lastPass.Add(-clockSlack)
	w.lastPass = time.Now()
	for i := 0; i < len(w.directories) && w.entriesLeft > 0 && time.Now().Before(w.deadline); i++ {
		dir, err := w.openDirectory(w.directories[i], 0)
		if err == nil {
			if !w.wasRead[i] || time.Unix(dir.stat.Ctim.Unix()).After(since) {
				w.wasRead[i], readAny = true, true
				err = w.read(dir)
			}
			dir.close()
		}
		// A directory that is gone or unreadable is skipped. But a shortage of descriptors or memory
		// must not make files look deleted.
		if ctx.Err() != nil || statusOf(err) == statusRetryLater {
			return false, statusRetryLater
		}
	}
	return readAny, nil
}

func (w *walk) read(dir *node) error {
	for found, err := range w.entries(dir, 0, largeListing) {
		if err != nil || w.entriesLeft == 0 {
			return err
		}
		w.entriesLeft--
		if found.isDot() || found.id == w.root.id {
			continue
		}
		if found.isDirectory || found.id == w.wanted {
			w.index.noteName(dir, found)
		} else {
			w.index.note(dir, found)
		}
		if found.id == w.wanted {
			w.sawWanted = true
		}
		if found.isDirectory && len(w.directories) < maxTableSlots && w.index.enqueue(found.id) {
			w.directories = append(w.directories, found.id)
			w.wasRead = append(w.wasRead, false)
		}
	}
	return nil
}

package lazy

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
)

// all returns the layer of every download. One whose record is missing or damaged has "".
func (s *Store) all() (map[Key]layer.Name, error) {
	folders, err := state.Names(s.dir.Downloads())
	all := map[Key]layer.Name{}
	for _, folder := range folders {
		record, _ := s.readRecord(Key(folder))
		all[Key(folder)] = record.Name
	}
	return all, err
}

// Layers lists the layers that have downloads, for layer.Unfinished.
func (s *Store) Layers() (names []layer.Name, err error) {
	all, err := s.all()
	for _, name := range all {
		if name.Valid() {
			names = append(names, name)
		}
	}
	return names, err
}

// DiskUsage returns the room that a layer's downloads take, for layer.Unfinished.
func (s *Store) DiskUsage(name layer.Name) (total int64) {
	all, _ := s.all() // Layers reports the error
	for key, of := range all {
		if of == name {
			total += state.DiskUsage(string(s.folder(key))) + state.DiskUsage(filepath.Join(s.dir.Partial(), string(key)))
		}
	}
	return total
}

// Discard ends and removes a layer's downloads, for layer.Unfinished.
func (s *Store) Discard(name layer.Name, dryRun bool) (swept []state.Garbage, err error) {
	all, err := s.all()
	for key, of := range all {
		if of == name {
			garbage, failure := s.discard(key, dryRun)
			swept = append(swept, garbage...)
			err = errors.Join(err, failure)
		}
	}
	return swept, err
}

func (s *Store) discard(key Key, dryRun bool) ([]state.Garbage, error) {
	folder := state.Garbage{Path: string(s.folder(key)), Size: state.DiskUsage(string(s.folder(key)))}
	data := filepath.Join(s.dir.Partial(), string(key))
	if dryRun {
		folder.Size += state.DiskUsage(data)
		return []state.Garbage{folder}, nil
	}
	// A fetcher that has not written its status yet finds its folder gone, and ends by itself.
	if err := s.readStatus(key).Fetcher.WaitOrKill(context.Background(), 0); err != nil {
		return nil, err
	}
	if err := s.removeFolder(key); err != nil {
		return nil, err
	}
	if lock, err := s.dir.TryLock(fetcherLock(key)); err == nil {
		lock.Unlock() // removes the file that a killed fetcher leaves
	}
	staged, err := download.DiscardPartial(s.dir, string(key), false)
	for _, garbage := range staged {
		folder.Size += garbage.Size
	}
	return []state.Garbage{folder}, err
}

// removeFolder removes the record first, so that a kill leaves no download that lacks its index.
func (s *Store) removeFolder(key Key) error {
	if err := state.Remove(s.folder(key).Path(state.DownloadLayer)); err != nil {
		return err
	}
	return os.RemoveAll(string(s.folder(key)))
}

// Sweep removes what killed commands and fetchers have left, and the plain downloads that no process is working on.
// The downloads of layers that nothing needs go with those layers.
func (s *Store) Sweep(dryRun bool) (swept []state.Garbage, err error) {
	err = s.dir.Exclusively(func() error {
		leased, err := s.dir.Leased()
		if err != nil {
			return err
		}
		all, err := s.all()
		for key, name := range all {
			isOver := !s.Has(key) || s.layers.Has(name)
			if isOver && !slices.Contains(leased, string(key)) && !s.dir.Held(fetcherLock(key)) {
				garbage, failure := s.discard(key, dryRun)
				swept = append(swept, garbage...)
				err = errors.Join(err, failure)
			}
		}
		return err
	})
	staged, failure := download.SweepPartial(s.dir, func(key string) bool { return s.Has(Key(key)) }, dryRun)
	return append(swept, staged...), errors.Join(err, failure)
}

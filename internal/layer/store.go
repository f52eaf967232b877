package layer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// Roots returns every file that a record names. It fails if any record cannot be read.
type Roots func() ([]Name, error)

// Unfinished are the downloads of image layers that guests may use already. They live and go with those layers.
type Unfinished interface {
	Layers() ([]Name, error)
	DiskUsage(Name) int64
	Discard(name Name, dryRun bool) ([]state.Garbage, error)
}

// Store is the layers folder of a state directory.
type Store struct {
	dir   state.Dir
	roots Roots
	// Unfinished may be nil.
	Unfinished Unfinished
}

// NewStore returns the store whose files are kept alive by roots, and by work in progress.
func NewStore(dir state.Dir, roots Roots) *Store { return &Store{dir: dir, roots: roots} }

// Path returns the absolute path of a file in the store.
func (s *Store) Path(name Name) string { return filepath.Join(s.dir.Layers(), string(name)) }

// Has reports whether the file exists. Call Work.Keep first, or it may be collected at any moment.
func (s *Store) Has(name Name) bool {
	_, err := os.Stat(s.Path(name))
	return err == nil
}

// DiskUsage returns the room that a file takes, with its seal and its download.
func (s *Store) DiskUsage(name Name) int64 {
	usage := state.DiskUsage(s.Path(name)) + state.DiskUsage(s.sealPath(name))
	if s.mayBeUnfinished(name) {
		usage += s.Unfinished.DiskUsage(name)
	}
	return usage
}

func (s *Store) mayBeUnfinished(name Name) bool { return s.Unfinished != nil && name.IsImage() }

// List returns every file in the store, every one of which only the seal is left, and every one that is downloading.
func (s *Store) List() ([]Name, error) {
	files, err := state.Names(s.dir.Layers())
	var names []Name
	for _, file := range files {
		if name := sealedName(file); name.Valid() {
			names = append(names, name)
		}
	}
	if s.Unfinished != nil {
		unfinished, failure := s.Unfinished.Layers()
		names = append(names, unfinished...)
		err = errors.Join(err, failure)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Sweep removes those of the candidates that nothing needs.
func (s *Store) Sweep(candidates []Name, dryRun bool) ([]state.Garbage, error) {
	var swept []state.Garbage
	var open []*os.File
	err := s.dir.Exclusively(func() error {
		needed, err := s.needed()
		if err != nil {
			return fmt.Errorf("no layer was removed, since %w", err)
		}
		for _, name := range candidates {
			if needed[name] {
				continue
			}
			needed[name] = true // a candidate may be listed twice
			if file, err := os.Open(s.Path(name)); err == nil {
				open = append(open, file)
			}
			garbage, failure := s.discard(name, dryRun)
			swept = append(swept, garbage...)
			err = errors.Join(err, failure)
		}
		return err
	})
	// Freeing gigabytes takes seconds and happens at the last close, so outside the lock.
	for _, file := range open {
		_ = file.Close()
	}
	return swept, err
}

// discard removes a file's downloads, and then the file and its seal, which it reports as one piece of garbage.
func (s *Store) discard(name Name, dryRun bool) (swept []state.Garbage, err error) {
	if s.mayBeUnfinished(name) {
		swept, err = s.Unfinished.Discard(name, dryRun)
	}
	var garbage state.Garbage
	for _, path := range []string{s.sealPath(name), s.Path(name)} {
		if _, statErr := os.Lstat(path); statErr != nil {
			continue
		}
		part, failure := state.Discard(path, dryRun)
		garbage = state.Garbage{Path: path, Size: garbage.Size + part.Size}
		err = errors.Join(err, failure)
	}
	if garbage.Path == "" {
		return swept, err
	}
	return append(swept, garbage), err
}

// Drop is Sweep for a command that has done its job: a failure is only a warning.
func (s *Store) Drop(ctx context.Context, candidates []Name) {
	if len(candidates) == 0 {
		return
	}
	if _, err := s.Sweep(candidates, false); err != nil {
		event.Warnf(ctx, "%v; %s frees the space later", err, vocab.Collect)
	}
}

func (s *Store) needed() (map[Name]bool, error) {
	leased, err := s.dir.Leased()
	if err != nil {
		return nil, err
	}
	roots, err := s.roots()
	if err != nil {
		return nil, err
	}
	needed := make(map[Name]bool, len(leased)+len(roots))
	for _, name := range leased {
		needed[Name(name)] = true
	}
	for _, name := range roots {
		needed[name] = true
	}
	return needed, nil
}

// Package opencore keeps OpenCore loaders, makes a random Mac identity for each VM, and
// joins the two on a boot disk.
package opencore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// The options that this package's messages refer to.
const (
	opencoreField vocab.Field = "opencore"
	bootArgsField vocab.Field = "boot_args"
	smcKeyField   vocab.Field = "osk"
	fromField     vocab.Field = "from"
	sha256Field   vocab.Field = "sha256"
)

// Loader names an unpacked tree by its content.
type Loader string

const loaderPrefix = "opencore-"

var loaderPattern = regexp.MustCompile(`^` + loaderPrefix + `[0-9a-f]{32}$`)

// Valid reports whether l has the form of a loader's name.
func (l Loader) Valid() bool { return loaderPattern.MatchString(string(l)) }

// Store holds the loaders of a state directory.
type Store struct {
	dir      state.Dir
	fallback release // installed on first use
}

// NewStore returns the loaders of dir.
func NewStore(dir state.Dir) *Store { return &Store{dir, release{DefaultURL, defaultDigest}} }

// Path returns the folder that holds the loader's EFI folder.
func (s *Store) Path(l Loader) string { return filepath.Join(s.dir.Loaders(), string(l)) }

func (s *Store) has(l Loader) bool {
	_, err := os.Stat(s.Path(l))
	return err == nil && l.Valid()
}

// keep adds l to the lease, and reports whether it exists.
func (s *Store) keep(lease *state.Lease, l Loader) (bool, error) {
	if !l.Valid() {
		return false, nil
	}
	err := lease.Keep(string(l))
	return err == nil && s.has(l), err
}

// Resolve returns the loader in an EFI folder, an ISO, a zip, or a raw or qcow2 disk, kept by
// the lease. An empty path means the installed loader, which is downloaded on first use.
func (s *Store) Resolve(ctx context.Context, lease *state.Lease, path string, report progress.Func) (Loader, error) {
	var l Loader
	var err error
	if path == "" {
		l, err = s.resolveInstalled(ctx, lease, report)
	} else {
		l, err = s.importPath(ctx, lease, path)
	}
	if err == nil {
		s.warnOfFlaws(ctx, l)
	}
	return l, err
}

// add stores a tree, kept by the lease. It appears whole or not at all.
func (s *Store) add(lease *state.Lease, t tree) (Loader, error) {
	l := t.id()
	if exists, err := s.keep(lease, l); exists || err != nil {
		return l, err
	}
	scratch, err := lease.Scratch()
	if err != nil {
		return "", err
	}
	staged := filepath.Join(scratch, state.RandomID())
	if err := t.write(staged); err != nil {
		return "", err
	}
	if err := state.Rename(staged, s.Path(l)); err != nil && !errors.Is(err, fs.ErrExist) { // another process was first
		return "", err
	}
	return l, nil
}

// Sweep removes the loaders that are not installed, leased or used. If used fails, it removes nothing.
func (s *Store) Sweep(used func() ([]Loader, error), dryRun bool) (swept []state.Garbage, err error) {
	if !s.dir.Exists() {
		return nil, nil
	}
	err = s.dir.Exclusively(func() error {
		keep, err := s.needed(used)
		if err != nil {
			return err
		}
		names, err := state.Names(s.dir.Loaders())
		for _, name := range names {
			if l := Loader(name); name != installedFile && !slices.Contains(keep, l) {
				garbage, failure := s.discard(l, dryRun)
				swept = append(swept, garbage)
				err = errors.Join(err, failure)
			}
		}
		entries, failure := s.sweepCache(keep, dryRun)
		swept = append(swept, entries...)
		return errors.Join(err, failure)
	})
	return swept, err
}

func (s *Store) needed(used func() ([]Loader, error)) ([]Loader, error) {
	leased, err := s.dir.Leased()
	if err != nil {
		return nil, err
	}
	keep, err := used()
	if err != nil {
		return nil, err
	}
	for _, name := range leased {
		keep = append(keep, Loader(name))
	}
	record, err := s.installed()
	return append(keep, record.Loader), err
}

// discard renames first, so that a kill cannot leave half a tree under a loader's name.
func (s *Store) discard(l Loader, dryRun bool) (state.Garbage, error) {
	toRemove := s.Path(l)
	if !dryRun {
		toRemove = s.Path(Loader("removed-" + state.RandomID()))
		if err := state.Rename(s.Path(l), toRemove); err != nil {
			return state.Garbage{Path: s.Path(l)}, err
		}
	}
	garbage, err := state.Discard(toRemove, dryRun)
	garbage.Path = s.Path(l)
	return garbage, err
}

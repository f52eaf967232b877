package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
)

const (
	cachedStepVersion = 1
	// BuildCacheLife is how long a cached step outlasts its last use, unless an image has its layers.
	BuildCacheLife = 30 * 24 * time.Hour
)

// CachedStep is the result of one step of a build. It keeps its files from being collected.
// One that is damaged, or that has lost a file, counts as missing.
type CachedStep struct {
	Version   int                `json:"version"`
	After     digest.Digest      `json:"after"` // the Outcome of the step before
	Finished  time.Time          `json:"finished"`
	Layers    layer.Stack        `json:"layers"`
	Identity  *opencore.Identity `json:"identity,omitempty"`   // of the Mac that ran the step
	Login     map[string]string  `json:"login,omitempty"`      // variables of a login shell, if the step was to read those
	BootReads layer.Reads        `json:"boot_reads,omitempty"` // of the Mac that ran it, if the step was to shut that down
	Warm      *Warm              `json:"warm,omitempty"`
}

// Outcome identifies the step with this key together with the disk that it gave. The next step's key is made from it.
func (c CachedStep) Outcome(key digest.Digest) digest.Digest {
	return digest.FromString(key.String() + " " + string(c.Layers.Top()))
}

// files lists what the step keeps in the layer store.
func (c CachedStep) files() []layer.Name {
	files := slices.Clone(c.Layers)
	for _, file := range c.Warm.files() {
		files = append(files, file.name)
	}
	return files
}

func (s *Store) stepPath(key digest.Digest) string {
	return filepath.Join(s.dir.BuildCache(), key.Encoded()+recordSuffix)
}

func readStep(path string) (step CachedStep, usable bool) {
	step, err := state.ReadRecord[CachedStep](path, cachedStepVersion)
	switch {
	case err != nil, !isImageStack(step.Layers):
		return CachedStep{}, false
	case step.Identity != nil && step.Identity.Check() != nil:
		return CachedStep{}, false
	case step.Warm != nil && step.Warm.checkDigests() != nil:
		return CachedStep{}, false
	}
	return step, true
}

func (s *Store) hasFiles(step CachedStep) bool {
	return !slices.ContainsFunc(step.files(), func(name layer.Name) bool { return !s.layers.Has(name) })
}

// FindStep returns the cached step with this key, if there is one, with its files kept by w.
func (s *Store) FindStep(w *layer.Work, key digest.Digest) (step CachedStep, found bool, err error) {
	path := s.stepPath(key)
	step, usable := readStep(path)
	if !usable {
		return CachedStep{}, false, nil
	}
	if err := w.Keep(step.files()...); err != nil {
		return CachedStep{}, false, err
	}
	if !s.hasFiles(step) || s.layers.CheckFrozen(step.Layers...) != nil {
		return CachedStep{}, false, nil
	}
	now := time.Now()
	_ = os.Chtimes(path, now, now) // a step that looks unused is only collected sooner
	return step, true, nil
}

// PutStep caches a step, whose files the caller keeps. If it replaces another result,
// the steps that followed that one can never be found again, and are removed.
func (s *Store) PutStep(ctx context.Context, key digest.Digest, step CachedStep) error {
	if err := os.MkdirAll(s.dir.BuildCache(), 0o700); err != nil {
		return err
	}
	old, replaces := readStep(s.stepPath(key))
	step.Version = cachedStepVersion
	if err := state.WriteRecord(s.dir, s.stepPath(key), step); err != nil {
		return err
	}
	if !replaces || old.Outcome(key) == step.Outcome(key) {
		return nil
	}
	steps, err := s.readSteps()
	if err != nil {
		return err
	}
	s.layers.Drop(ctx, append(old.files(), s.removeSuccessors(steps, old.Outcome(key))...))
	return nil
}

// removeSuccessors removes the steps that followed an outcome, directly or not, and returns their files.
func (s *Store) removeSuccessors(steps map[digest.Digest]CachedStep, outcome digest.Digest) (files []layer.Name) {
	for key, step := range steps {
		if step.After != outcome {
			continue
		}
		delete(steps, key)
		_ = os.Remove(s.stepPath(key)) // one that stays expires
		files = slices.Concat(files, step.files(), s.removeSuccessors(steps, step.Outcome(key)))
	}
	return files
}

// readSteps returns the usable steps by key.
func (s *Store) readSteps() (map[digest.Digest]CachedStep, error) {
	names, err := state.Names(s.dir.BuildCache())
	steps := map[digest.Digest]CachedStep{}
	for _, name := range names {
		if step, usable := readStep(filepath.Join(s.dir.BuildCache(), name)); usable {
			steps[digest.NewDigestFromEncoded(digest.SHA256, strings.TrimSuffix(name, recordSuffix))] = step
		}
	}
	return steps, err
}

// CachedFiles returns every file that the build cache keeps, once each.
func (s *Store) CachedFiles() ([]layer.Name, error) {
	steps, err := s.readSteps()
	var files []layer.Name
	for _, step := range steps {
		files = append(files, step.files()...)
	}
	slices.Sort(files)
	return slices.Compact(files), err
}

// SweepSteps removes the cached steps that are unusable or have expired, or all of them.
// It returns the files that the others keep.
func (s *Store) SweepSteps(all, dryRun bool) (swept []state.Garbage, kept []layer.Name, err error) {
	names, err := state.Names(s.dir.BuildCache())
	if len(names) == 0 {
		return nil, nil, err
	}
	inImages, rootsErr := Roots(s.dir)
	for _, name := range names {
		path := filepath.Join(s.dir.BuildCache(), name)
		info, statErr := os.Stat(path)
		if statErr != nil {
			continue // another command has removed it
		}
		step, usable := readStep(path)
		unused := time.Since(info.ModTime()) > BuildCacheLife
		expired := unused && rootsErr == nil && !slices.Contains(inImages, step.Layers.Top())
		if usable && s.hasFiles(step) && !expired && !all {
			kept = append(kept, step.files()...)
			continue
		}
		garbage, failure := state.Discard(path, dryRun)
		swept = append(swept, garbage)
		err = errors.Join(err, failure)
	}
	return swept, kept, err
}

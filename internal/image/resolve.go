package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/vocab"
)

// PullPolicy says when Resolve asks a registry. The zero value is PullMissing.
type PullPolicy string

// The policies.
const (
	PullMissing PullPolicy = "missing"
	PullAlways  PullPolicy = "always" // follows a tag that has moved
	PullNever   PullPolicy = "never"
)

// PullField is the option that gives the policy.
const PullField vocab.Field = "pull"

// Check refuses an unknown policy.
func (p PullPolicy) Check() error {
	if p != "" && p != PullMissing && p != PullAlways && p != PullNever {
		return vocab.About(PullField, fault.Invalid.Errorf("%s must be always, missing or never, not %.40q", PullField, p))
	}
	return nil
}

// Resolve returns the image that a VM is to be made from, with its layers kept by w. It tries
// source as a stored name, a digest, a URL, a file, and a reference with a registry host.
// An image from a file has the file's absolute path as its Name.
func (s *Store) Resolve(ctx context.Context, w *layer.Work, source string, opts ResolveOptions) (Image, error) {
	where, err := s.locateByPolicy(source, opts)
	switch {
	case err != nil:
		return Image{}, err
	case where == inStore:
		img, err := s.getAndKeep(w, source)
		if err != nil {
			return Image{}, err
		}
		return img, (&puller{Store: s, opts: opts.Pull}).finishOrResume(ctx, img)
	case where == inFile:
		return s.resolveFile(ctx, w, source, opts)
	}
	opts.Pull.Refresh = opts.Policy == PullAlways
	opts.Pull.NoRAM = !opts.RAMFirst
	return s.pull(ctx, w, source, opts.Pull)
}

// CheckSource fails if Resolve would have nowhere to look for source. It asks no server.
func (s *Store) CheckSource(source string, opts ResolveOptions) error {
	_, err := s.locateByPolicy(source, opts)
	return err
}

// PeekConfig returns the config of the image that Resolve would return, or nil if it has none. It downloads no layer.
func (s *Store) PeekConfig(ctx context.Context, source string, opts ResolveOptions) (*Config, error) {
	where, err := s.locateByPolicy(source, opts)
	if err != nil || where == inFile || download.IsURL(source) {
		return nil, err
	}
	if stored, err := s.Get(source); err == nil && opts.Policy != PullAlways {
		return stored.Config, nil
	}
	view, err := InspectRemote(ctx, source, RemoteOptions{})
	return view.Config, err
}

// location is where an image is to be taken from.
type location int

const (
	inStore location = iota + 1
	inFile
	onServer
)

func (s *Store) locateByPolicy(source string, opts ResolveOptions) (location, error) {
	where, err := s.locate(source, opts.AllowFiles)
	switch {
	case where == inStore && opts.Policy == PullAlways:
		return 0, vocab.About(PullField, fault.Invalid.Errorf("%s names no registry, so it cannot have %s", source, PullField.Is(string(PullAlways))))
	case where == onServer && opts.Policy == PullNever:
		if _, missing := s.Get(source); missing != nil {
			return 0, vocab.Errorf("%w, and %s rules out a pull", missing, PullField.Is(string(PullNever)))
		}
		return inStore, nil
	}
	return where, err
}

func (s *Store) locate(source string, allowFiles bool) (location, error) {
	ref, nameErr := registry.ParseReference(source)
	remote := download.IsURL(source) || ref.Host != ""
	_, err := s.Get(source)
	switch {
	case err == nil && !remote:
		return inStore, nil
	case err == nil, download.IsURL(source):
		return onServer, nil
	case nameErr == nil && fault.KindOf(err) != fault.NotFound:
		return 0, err
	}
	if allowFiles {
		if _, err := os.Lstat(source); err == nil || errors.Is(err, os.ErrPermission) {
			return inFile, nil
		}
	}
	switch {
	case remote:
		return onServer, nil
	case registry.IsBlank(source):
		return 0, nameErr
	case allowFiles && nameErr != nil && registry.Hint(source) != "":
		return 0, fault.NotFound.Errorf("there is no such file, and %w", nameErr)
	case allowFiles:
		return 0, fault.NotFound.Errorf("image %q not found, and there is no such file; see %s, or give a reference with its registry's host", source, vocab.ListImages)
	case nameErr != nil:
		return 0, nameErr
	}
	return 0, fault.NotFound.Errorf("image %q not found; to pull it, give a reference with its registry's host", source)
}

func (s *Store) resolveFile(ctx context.Context, w *layer.Work, path string, opts ResolveOptions) (Image, error) {
	img, err := s.importUnnamed(ctx, w, path, false, opts.Pull.Progress)
	if err != nil {
		return Image{}, err
	}
	img.Name, err = filepath.Abs(path)
	return img, err
}

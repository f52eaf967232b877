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

// Resolve returns the image that a VM is to be made from, with its layers kept by w. It tries
// source as a stored name, a digest, a URL, a file, and a reference with a registry host.
// An image from a file has the file's absolute path as its Name.
func (s *Store) Resolve(ctx context.Context, w *layer.Work, source string, opts ResolveOptions) (Image, error) {
	where, err := s.locate(source, opts.AllowFiles)
	switch {
	case err != nil:
		return Image{}, err
	case where == inStore:
		return s.getAndKeep(w, source)
	case where == inFile:
		return s.resolveFile(ctx, w, source, opts)
	}
	return s.pull(ctx, w, source, opts.Pull)
}

// CheckSource fails if Resolve would have nowhere to look for source. It asks no server.
func (s *Store) CheckSource(source string, allowFiles bool) error {
	_, err := s.locate(source, allowFiles)
	return err
}

// location is where an image is to be taken from.
type location int

const (
	inStore location = iota + 1
	inFile
	onServer
)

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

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
	ref, nameErr := registry.ParseReference(source)
	remote := download.IsURL(source) || ref.Host != ""
	_, err := s.Get(source)
	switch {
	case err == nil && !remote:
		return s.getAndKeep(w, source)
	case err == nil, download.IsURL(source):
		return s.pull(ctx, w, source, opts.Pull)
	case nameErr == nil && fault.KindOf(err) != fault.NotFound:
		return Image{}, err
	}
	if opts.AllowFiles {
		if _, err := os.Lstat(source); err == nil || errors.Is(err, os.ErrPermission) {
			return s.resolveFile(ctx, w, source, opts)
		}
	}
	switch {
	case remote:
		return s.pull(ctx, w, source, opts.Pull)
	case registry.IsBlank(source):
		return Image{}, nameErr
	case opts.AllowFiles && nameErr != nil && registry.Hint(source) != "":
		return Image{}, fault.NotFound.Errorf("there is no such file, and %w", nameErr)
	case opts.AllowFiles:
		return Image{}, fault.NotFound.Errorf("image %q not found, and there is no such file; see %s, or give a reference with its registry's host", source, vocab.ListImages)
	case nameErr != nil:
		return Image{}, nameErr
	}
	return Image{}, fault.NotFound.Errorf("image %q not found; to pull it, give a reference with its registry's host", source)
}

func (s *Store) resolveFile(ctx context.Context, w *layer.Work, path string, opts ResolveOptions) (Image, error) {
	img, err := s.importUnnamed(ctx, w, path, false, opts.Pull.Progress)
	if err != nil {
		return Image{}, err
	}
	img.Name, err = filepath.Abs(path)
	return img, err
}

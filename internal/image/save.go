package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
)

// Save writes the image ref as one self-contained qcow2 at path. A file that is
// there is replaced only when the new one is whole.
func (s *Store) Save(ctx context.Context, ref, path string) error {
	target, err := saveTarget(path)
	if err != nil {
		return err
	}
	if s.inStateDir(target) {
		return fault.Invalid.Errorf("%s belongs to the state directory; save the image elsewhere", path)
	}
	img, err := s.beginSave(ctx, ref)
	if err != nil {
		return err
	}
	defer img.end(ctx)
	partial, err := img.createPartial(filepath.Dir(target))
	if err != nil {
		return fmt.Errorf("cannot write beside %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(partial.Name()) }() // it is gone if the save succeeded
	defer partial.Close()
	if err := s.layers.Flatten(ctx, img.Layers, partial.Name()); err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	return state.Rename(partial.Name(), target)
}

// savedImage is an image that is being saved.
type savedImage struct {
	Image
	work *layer.Work // nil if the state directory cannot be written
}

// beginSave keeps the image's layers if it can. A full or read-only state directory takes no lease, and is just when
// an image must be got out. That is safe: an image's layers never change, so their removal can only fail the save.
func (s *Store) beginSave(ctx context.Context, ref string) (savedImage, error) {
	w, err := s.layers.Begin()
	if err == nil {
		var img Image
		if img, err = s.getAndKeep(w, ref); err == nil {
			err = s.downloads.AwaitAll(ctx, img.Downloads, event.Reporter(ctx))
		}
		if err == nil {
			return savedImage{img, w}, nil
		}
		w.End(ctx)
	}
	if !isUnwritable(err) {
		return savedImage{}, err
	}
	img, err := s.getUsable(ref, func(...layer.Name) error { return nil })
	return savedImage{Image: img}, err
}

func (i savedImage) end(ctx context.Context) {
	if i.work != nil {
		i.work.End(ctx)
	}
}

// createPartial makes the file to write in folder. Without a note of it in the state directory, a kill leaves it behind.
func (i savedImage) createPartial(folder string) (*os.File, error) {
	if i.work != nil {
		if partial, err := i.work.CreateExternal(folder); !isUnwritable(err) {
			return partial, err
		}
	}
	return os.CreateTemp(folder, "cocoon-macos-*.partial")
}

func isUnwritable(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
}

// inStateDir reports whether path is the format file, or lies in one of the state directory's own folders.
func (s *Store) inStateDir(path string) bool {
	own := append(s.dir.Folders(), s.dir.FormatFile())
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err == nil && slices.ContainsFunc(own, func(ours string) bool {
			other, err := os.Stat(ours)
			return err == nil && os.SameFile(info, other)
		}) {
			return true
		}
	}
	return false
}

// saveTarget returns the absolute path to replace, through any symbolic link.
func saveTarget(path string) (string, error) {
	if path == "" || path == "-" {
		return "", fault.Invalid.Errorf("a qcow2 cannot be written to a stream; name a file")
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fault.NotFound.Errorf("there is no folder %s to save in", filepath.Dir(path))
		}
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fault.Invalid.Errorf("%s is not a regular file; name a file, such as disk.qcow2", path)
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return "", err
		}
	}
	return filepath.Abs(path)
}

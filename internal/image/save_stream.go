package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
)

// SaveStream is Save for a stream: it calls use with the image as one self-contained qcow2.
func (s *Store) SaveStream(ctx context.Context, ref string, use func(disk io.Reader, length int64) error) error {
	img, err := s.beginSave(ctx, ref)
	if err != nil {
		return err
	}
	defer img.end(ctx)
	file, err := s.openFlat(ctx, img)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return use(file, info.Size())
}

// openFlat opens the image's only layer, or else a flat copy of its layers.
func (s *Store) openFlat(ctx context.Context, img savedImage) (*os.File, error) {
	if len(img.Layers) == 1 {
		return os.Open(s.layers.Path(img.Layers.Top()))
	}
	file, path, err := s.createFlat(img)
	if err != nil {
		return nil, err
	}
	if err := s.layers.Flatten(ctx, img.Layers, path); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot flatten %s: %w", img.Name, err), file.Close())
	}
	return file, nil
}

// createFlat makes the file for a flat copy, and returns the path by which another process can write it.
// It is in the state directory, unless that cannot be written, or only the temporary folder has room.
func (s *Store) createFlat(img savedImage) (file *os.File, path string, err error) {
	temporaryFits := fits(img.Size, os.TempDir())
	if img.work != nil && (fits(img.Size, s.dir.Root()) || !temporaryFits) { // the copy may well be smaller than the layers
		if path, err = scratchFile(img.work); err == nil {
			file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		}
		if !isUnwritable(err) {
			return file, path, err
		}
	}
	if !temporaryFits {
		return nil, "", fault.Conflict.Errorf("there is no room for a flat copy of about %s in the state directory or in %s; make room, or set TMPDIR",
			size.Format(img.Size), os.TempDir())
	}
	if file, err = os.CreateTemp("", "cocoon-macos-"); err != nil {
		return nil, "", err
	}
	// Without a name it cannot outlive a kill.
	if err := os.Remove(file.Name()); err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()), nil
}

func fits(bytes int64, folder string) bool {
	free, err := state.FreeSpace(folder)
	return err == nil && bytes <= free-state.ReservedSpace
}

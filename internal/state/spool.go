package state

import (
	"errors"
	"io/fs"
	"os"

	"cocoon-macos/internal/size"
)

// ReservedSpace is what an upload leaves free, since a full disk pauses the running VMs.
const ReservedSpace = 256 * size.MiB

// UnnamedFile returns a private file that goes when it is closed, or when its process dies.
func (d Dir) UnnamedFile() (*os.File, error) {
	if err := d.Init(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(d.root, tempPrefix)
	if err != nil {
		return nil, err
	}
	err = os.Remove(file.Name())
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a sweep may have come first
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

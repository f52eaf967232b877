//go:build !linux

package qemu

import (
	"errors"
	"os"
)

// MemoryFile needs Linux.
func MemoryFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

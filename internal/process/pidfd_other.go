//go:build !linux

package process

import (
	"errors"
	"os"
)

// Open needs Linux.
func (ID) Open() (*os.File, error) { return nil, errors.ErrUnsupported }

// AwaitEnd needs Linux.
func AwaitEnd(*os.File) {}

//go:build !linux

package host

import "errors"

// TSCFrequency needs Linux.
func TSCFrequency() (int64, error) { return 0, errors.ErrUnsupported }

// IOUring is false: only Linux has it.
func IOUring() bool { return false }

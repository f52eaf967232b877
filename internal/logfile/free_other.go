//go:build !linux

package logfile

import (
	"errors"
	"os"
)

func freeStart(*os.File, int64) error { return errors.ErrUnsupported }

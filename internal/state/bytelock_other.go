//go:build !linux

package state

import (
	"os"
	"syscall"
)

// Only Linux has these locks, so elsewhere a lock needs room for its file.

func lockByte(*os.File, int64) error { return syscall.ENOSPC }

func unlockBytes(*os.File) {}

func byteLocked(*os.File, int64) bool { return false }

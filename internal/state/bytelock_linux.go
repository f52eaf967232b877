package state

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// These locks belong to the open file, as flock's do, so goroutines exclude each other and a child can inherit one.

func lockByte(file *os.File, offset int64) error {
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
	if errors.Is(err, unix.EAGAIN) {
		return ErrBusy
	}
	return err
}

func unlockBytes(file *os.File) {
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

func byteLocked(file *os.File, offset int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

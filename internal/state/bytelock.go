package state

import (
	"errors"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Where there is no room for a lock's file, one byte of the format file stands in for it, at an offset that the
// lock's name gives. Whoever locks the byte then checks that there is no file, and whoever locks the file then
// checks that the byte is free. So of two that race, at least one sees the other.

// IsFull reports whether an error is for want of blocks or inodes.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func byteOf(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // never fails
	return int64(hash.Sum64() >> 2)
}

// tryLockByte takes the lock of this name without making a file, or fails with ErrBusy.
func (d Dir) tryLockByte(name string) (*Lock, error) {
	file, err := os.OpenFile(d.FormatFile(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	lock := &Lock{file: file, isByte: true}
	if err := lockByte(file, byteOf(name)); err != nil {
		lock.Unlock()
		return nil, err
	}
	if _, err := os.Lstat(filepath.Join(d.Locks(), name)); !errors.Is(err, fs.ErrNotExist) {
		lock.Unlock()
		return nil, ErrBusy
	}
	return lock, nil
}

func (d Dir) byteHeld(name string) bool {
	file, err := os.Open(d.FormatFile())
	if err != nil {
		return false
	}
	defer file.Close()
	return byteLocked(file, byteOf(name))
}

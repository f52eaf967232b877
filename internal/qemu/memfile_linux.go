package qemu

import (
	"os"

	"golang.org/x/sys/unix"
)

// MemoryFile returns a file to share with QEMU. It is never on a disk and has no path, so a kill leaves nothing of it.
func MemoryFile(label string) (*os.File, error) {
	fd, err := unix.MemfdCreate(label, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), label), nil
}

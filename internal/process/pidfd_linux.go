package process

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Open returns a file for AwaitEnd. A child of another user can use it even where /proc hides the process.
func (id ID) Open() (file *os.File, err error) {
	err = id.withPidfd(func(fd int) error {
		file = os.NewFile(uintptr(fd), "pidfd")
		return nil
	})
	if err == nil && file == nil {
		err = fmt.Errorf("open process %d: %w", id.PID, os.ErrProcessDone)
	}
	return file, err
}

// AwaitEnd returns once the process that Open returned has ended.
func AwaitEnd(process *os.File) {
	defer process.Close()
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(process.Fd()), Events: unix.POLLIN}}, -1)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

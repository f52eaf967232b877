package logfile

import (
	"os"

	"golang.org/x/sys/unix"
)

func freeStart(file *os.File, length int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, length)
}

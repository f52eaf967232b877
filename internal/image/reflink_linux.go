package image

import (
	"os"

	"golang.org/x/sys/unix"
)

// reflink makes target share the blocks of source.
func reflink(target, source *os.File) error {
	return unix.IoctlFileClone(int(target.Fd()), int(source.Fd()))
}

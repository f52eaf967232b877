//go:build linux

package nfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// What FSINFO says that the file system can do.
const (
	hasHardLinks  = 0x01
	hasSymlinks   = 0x02
	isHomogeneous = 0x08
	canSetTimes   = 0x10
)

// describe begins the result of a procedure that takes one handle and tells of its file system.
func (c *call) describe() (*node, error) {
	file, err := c.open(c.in.handle())
	if err != nil {
		return nil, err
	}
	c.putStatus(nil)
	c.putOptionalAttributes(file)
	return file, nil
}

func (c *call) fsstat() error {
	file, err := c.describe()
	if err != nil {
		return err
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(file.fd, &fs); err != nil {
		return err
	}
	block := uint64(fs.Frsize)
	c.out.uint64(fs.Blocks*block, fs.Bfree*block, fs.Bavail*block)
	c.out.uint64(fs.Files, fs.Ffree, fs.Ffree)
	c.out.uint32(0) // seconds for which this holds
	return nil
}

func (c *call) fsinfo() error {
	if _, err := c.describe(); err != nil {
		return err
	}
	const page, directoryReply = 4 << 10, 64 << 10
	c.out.uint32(maxTransfer, maxTransfer, page) // a READ's largest and best size, and its best multiple
	c.out.uint32(maxTransfer, maxTransfer, page) // the same for a WRITE
	c.out.uint32(directoryReply)
	c.out.uint64(math.MaxInt64) // the largest file
	c.out.uint32(0, 1)          // times are exact to a nanosecond
	c.out.uint32(hasHardLinks | hasSymlinks | isHomogeneous | canSetTimes)
	return nil
}

func (c *call) pathconf() error {
	if _, err := c.describe(); err != nil {
		return err
	}
	c.out.uint32(math.MaxInt16, maxName) // links to a file, and bytes in a name
	c.out.bool(true)                     // a longer name is refused, not cut
	c.out.bool(true)                     // files cannot be given away
	c.out.bool(false)                    // case is not ignored
	c.out.bool(true)                     // case is kept
	return nil
}

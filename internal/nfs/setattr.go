//go:build linux

package nfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// How a time is set (time_how).
const (
	timeKeep = iota
	timeOfServer
	timeOfClient
)

var keepTime = unix.Timespec{Nsec: unix.UTIME_OMIT}

// newAttributes is an sattr3. It has no owner: all files belong to the server's user, and a request
// for another owner succeeds without effect, so that tar, cp -p and rsync -a work.
type newAttributes struct {
	hasMode, hasSize bool
	mode             uint32
	size             uint64
	atime, mtime     unix.Timespec
}

func (d *decoder) newAttributes() newAttributes {
	var a newAttributes
	a.hasMode = d.bool()
	if a.hasMode {
		a.mode = d.uint32()
	}
	for range 2 { // the uid and the gid
		if d.bool() {
			d.uint32()
		}
	}
	a.hasSize = d.bool()
	if a.hasSize {
		a.size = d.uint64()
	}
	a.atime = d.newTime()
	a.mtime = d.newTime()
	return a
}

func (d *decoder) newTime() unix.Timespec {
	switch d.upTo(timeOfClient) {
	case timeOfServer:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	case timeOfClient:
		seconds, nanoseconds := d.uint32(), d.uint32()
		if nanoseconds >= 1e9 {
			return unix.Timespec{Nsec: unix.UTIME_NOW} // NFSv2's way to ask for the server's time
		}
		return unix.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
	default:
		return keepTime
	}
}

// permissions is the mode to make a file with, which has no set-uid or set-gid bit.
func (a newAttributes) permissions(otherwise uint32) uint32 {
	if !a.hasMode {
		return otherwise
	}
	return a.mode & (0o777 | unix.S_ISVTX)
}

func (c *call) setattr() error {
	handle, wanted, guarded := c.in.handle(), c.in.newAttributes(), c.in.bool()
	var guardSeconds, guardNanoseconds uint32
	if guarded {
		guardSeconds, guardNanoseconds = c.in.uint32(), c.in.uint32()
	}
	file, err := c.open(handle)
	if err != nil {
		return err
	}
	changed, err := c.folder.change(file, func() error {
		seconds, nanoseconds := wireTime(file.stat.Ctim)
		if guarded && (seconds != guardSeconds || nanoseconds != guardNanoseconds) {
			return statusNotInSync
		}
		return c.folder.apply(file, wanted)
	})
	c.putStatus(err)
	c.putChange(changed)
	return nil
}

func (f *folder) apply(file *node, wanted newAttributes) error {
	if file.isDevice() {
		return statusNotPermitted
	}
	if wanted.hasSize {
		if err := f.truncate(file, wanted.size); err != nil {
			return err
		}
	}
	// Linux's symbolic links have no mode.
	if wanted.hasMode && file.kind() != unix.S_IFLNK {
		mode := wanted.permissions(0)
		if file.isDirectory() {
			// On a directory this bit only passes the group on. The host's choice of it stays.
			mode |= file.mode() & unix.S_ISGID
		}
		if mode != file.mode() {
			if err := f.chmod(file, mode); err != nil {
				return err
			}
		}
	}
	if wanted.atime == keepTime && wanted.mtime == keepTime {
		return nil
	}
	return unix.UtimesNanoAt(f.descriptors, file.procName(), []unix.Timespec{wanted.atime, wanted.mtime}, 0)
}

func (f *folder) truncate(file *node, size uint64) error {
	if size > math.MaxInt64 {
		return statusTooBig
	}
	fd, err := f.openToChange(file)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Ftruncate(fd, int64(size))
}

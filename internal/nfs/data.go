//go:build linux

package nfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// How soon a write must be on disk (stable_how).
const (
	unstable = iota
	dataSync
	fileSync
)

// writeBehind is how much of a large file is written before the disk is told to start on it. The
// COMMIT at its end then has little left to wait for.
const writeBehind = 4 << 20

func (c *call) read() error {
	handle, offset, count := c.in.handle(), c.in.uint64(), min(c.in.uint32(), maxTransfer)
	file, err := c.open(handle)
	if err != nil {
		return err
	}
	fd, err := c.folder.openData(file, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)

	c.putStatus(nil)
	c.putOptionalAttributes(file)
	// The data is read straight into the reply, behind the three numbers that describe it.
	start := len(c.out.data) + 3*4
	data := c.out.data[start : start+int(count)]
	length := 0
	for length < len(data) && offset < math.MaxInt64-maxTransfer {
		got, err := unix.Pread(fd, data[length:], int64(offset)+int64(length))
		if err != nil {
			return err
		}
		if got == 0 {
			break
		}
		length += got
	}
	c.out.uint32(uint32(length))
	c.out.bool(length < len(data) || offset+uint64(length) == uint64(file.stat.Size))
	c.out.uint32(uint32(length))
	c.out.data = c.out.data[:start+length]
	c.out.pad()
	return nil
}

func (c *call) write() error {
	handle, offset, count := c.in.handle(), c.in.uint64(), c.in.uint32()
	stability, data := c.in.upTo(fileSync), c.in.opaque(maxTransfer)
	file, err := c.open(handle)
	switch {
	case err != nil:
		return err
	case int(count) != len(data):
		return statusInvalid
	case offset > math.MaxInt64-maxTransfer:
		return statusTooBig
	}
	// Read before the write, so that a failure to store these very bytes changes it.
	verifier := c.verifier.Load()
	fd, written := -1, 0
	changed, err := c.folder.change(file, func() (err error) {
		fd, err = c.folder.openToChange(file)
		if err == nil {
			written, err = unix.Pwrite(fd, data, int64(offset))
		}
		return err
	})
	if fd >= 0 {
		defer unix.Close(fd)
	}
	if err != nil {
		return err
	}
	if stability == unstable {
		startWriteback(fd, int64(offset), int64(written))
	} else if err := c.sync(fd, stability); err != nil {
		return err
	}
	c.putStatus(nil)
	c.putChange(changed)
	c.out.uint32(uint32(written), stability)
	c.out.uint64(verifier)
	return nil
}

func startWriteback(fd int, offset, length int64) {
	boundary := (offset + length) / writeBehind * writeBehind
	if boundary > offset {
		_ = unix.SyncFileRange(fd, boundary-writeBehind, writeBehind, unix.SYNC_FILE_RANGE_WRITE) // COMMIT reports any failure
	}
}

func (s *server) sync(fd int, stability uint32) error {
	flush := unix.Fsync
	if stability == dataSync {
		flush = unix.Fdatasync
	}
	err := flush(fd)
	if err != nil {
		// The kernel reports a lost write only once. This has the client send all uncommitted data again.
		s.verifier.Add(1)
	}
	return err
}

func (c *call) commit() error {
	handle := c.in.handle()
	c.in.uint64() // the offset and the length: the whole file is flushed
	c.in.uint32()
	file, err := c.open(handle)
	if err != nil {
		return err
	}
	fd, err := c.folder.openData(file, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := c.sync(fd, fileSync); err != nil {
		return err
	}
	now := c.folder.current(file)
	c.putStatus(nil)
	c.putChange(change{now, now})
	c.out.uint64(c.verifier.Load())
	return nil
}

func (c *call) readlink() error {
	file, err := c.open(c.in.handle())
	if err != nil {
		return err
	}
	if file.kind() != unix.S_IFLNK {
		return statusInvalid
	}
	target := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(file.fd, "", target)
	if err != nil {
		return err
	}
	c.putStatus(nil)
	c.putOptionalAttributes(file)
	c.out.string(string(target[:length]))
	return nil
}

//go:build linux

package nfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// The types of files (ftype3).
const (
	typeRegular = iota + 1
	typeDirectory
	typeBlockDevice
	typeCharacterDevice
	typeSymlink
	typeSocket
	typeFIFO
)

func typeOf(file *node) uint32 {
	switch file.kind() {
	case unix.S_IFDIR:
		return typeDirectory
	case unix.S_IFBLK:
		return typeBlockDevice
	case unix.S_IFCHR:
		return typeCharacterDevice
	case unix.S_IFLNK:
		return typeSymlink
	case unix.S_IFSOCK:
		return typeSocket
	case unix.S_IFIFO:
		return typeFIFO
	default:
		return typeRegular
	}
}

// wireTime clamps a time to the protocol's range, which is 1970 to 2106.
func wireTime(t unix.Timespec) (seconds, nanoseconds uint32) {
	return uint32(min(max(t.Sec, 0), math.MaxUint32)), uint32(t.Nsec)
}

// putAttributes writes an fattr3.
func (c *call) putAttributes(file *node) {
	owner := c.owner
	if owner == whoeverAsks {
		owner = c.caller
	}
	c.out.uint32(typeOf(file), file.mode(), uint32(file.stat.Nlink), owner.uid, owner.gid)
	c.out.uint64(uint64(file.stat.Size), uint64(file.stat.Blocks)*512)
	c.out.uint32(0, 0) // the host's device numbers mean nothing to the client
	c.out.uint64(c.signer.fsid, uint64(file.id))
	c.out.uint32(wireTime(file.stat.Atim))
	c.out.uint32(wireTime(file.stat.Mtim))
	c.out.uint32(wireTime(file.stat.Ctim))
}

// putOptionalAttributes writes a post_op_attr, which is empty for nil.
func (c *call) putOptionalAttributes(file *node) {
	c.out.bool(file != nil)
	if file != nil {
		c.putAttributes(file)
	}
}

// change is a file's attributes before and after a call (wcc_data). Either is nil if it could not be read.
type change struct{ before, after *node }

func (c *call) putChange(ch change) {
	c.out.bool(ch.before != nil)
	if ch.before != nil {
		c.out.uint64(uint64(ch.before.stat.Size))
		c.out.uint32(wireTime(ch.before.stat.Mtim))
		c.out.uint32(wireTime(ch.before.stat.Ctim))
	}
	c.putOptionalAttributes(ch.after)
}

// current refreshes a file's attributes and returns a copy of them, or nil.
func (f *folder) current(file *node) *node {
	if f.refresh(file) != nil {
		return nil
	}
	return new(*file)
}

// change runs act, which changes a file or a directory's entries.
func (f *folder) change(file *node, act func() error) (change, error) {
	defer f.lockChanges(file, file)()
	before := f.current(file)
	err := act()
	return change{before, f.current(file)}, err
}

func (c *call) getattr() error {
	file, err := c.open(c.in.handle())
	if err != nil {
		return err
	}
	c.putStatus(nil)
	c.putAttributes(file)
	return nil
}

// The rights that ACCESS asks about.
const (
	accessRead = 1 << iota
	accessLookup
	accessModify
	accessExtend
	accessDelete
	accessExecute
)

func (c *call) access() error {
	handle, asked := c.in.handle(), c.in.uint32()
	file, err := c.open(handle)
	if err != nil {
		return err
	}
	var granted uint32
	if c.may(file, unix.R_OK) {
		granted |= accessRead
	}
	if !c.readOnly && c.may(file, unix.W_OK) {
		granted |= accessModify | accessExtend
		if file.isDirectory() {
			granted |= accessDelete
		}
	}
	if c.may(file, unix.X_OK) {
		if file.isDirectory() {
			granted |= accessLookup
		} else {
			granted |= accessExecute
		}
	}
	c.putStatus(nil)
	c.putOptionalAttributes(file)
	c.out.uint32(asked & granted)
	return nil
}

// may says whether the client has R_OK, W_OK or X_OK. It has the rights of the server's user.
func (c *call) may(file *node, right uint32) bool {
	if file.stat.Uid != c.folder.uid {
		return unix.Faccessat2(file.fd, "", right, unix.AT_EMPTY_PATH|unix.AT_EACCESS) == nil
	}
	// The client's root expects to read and write whatever the mode says, which openData allows.
	if c.caller.uid == 0 && file.isRegular() && right != unix.X_OK && !c.readOnly {
		return true
	}
	const ownerShift = 6
	return file.mode()>>ownerShift&right != 0
}

//go:build linux

package nfs

import (
	"strings"

	"golang.org/x/sys/unix"
)

// checkName accepts only a single entry of a directory. It returns ifDot for "." and "..".
func checkName(name string, ifDot error) error {
	switch {
	case len(name) > maxName:
		return statusNameTooLong
	case name == "" || strings.ContainsAny(name, "/\x00"):
		return statusAccess
	case name == "." || name == "..":
		return ifDot
	default:
		return nil
	}
}

func (c *call) lookup() error {
	handle, name := c.in.handle(), c.in.string()
	dir, err := c.openDirectory(handle)
	if err != nil {
		return err
	}
	if err := checkName(name, nil); err != nil {
		return err
	}
	file, err := c.keep(c.openEntry(dir, name, unknownCookie))
	c.putStatus(err)
	if err == nil {
		c.putHandle(file)
		c.putOptionalAttributes(file)
	}
	c.putOptionalAttributes(dir)
	return nil
}

// openEntry opens a file whose handle the client is about to get.
func (c *call) openEntry(dir *node, name string, cookie int64) (*node, error) {
	if name == ".." {
		return c.folder.parent(c.ctx, dir)
	}
	// A rename between the open and the note would leave the old name in the index.
	c.folder.moves.RLock()
	defer c.folder.moves.RUnlock()
	file, err := c.folder.child(dir, name)
	if err == nil && name != "." {
		c.folder.index.remember(file, dir, name, cookie)
	}
	return file, err
}

func (c *call) remove() error { return c.removeEntry(0) }
func (c *call) rmdir() error  { return c.removeEntry(unix.AT_REMOVEDIR) }

func (c *call) removeEntry(flags int) error {
	handle, name := c.in.handle(), c.in.string()
	dir, err := c.openDirectory(handle)
	if err != nil {
		return err
	}
	if err := checkName(name, statusInvalid); err != nil {
		return err
	}
	changed, err := c.folder.change(dir, func() error {
		// While the file is held, no other can take its inode, and freeing its blocks delays no other call.
		file, err := c.keep(c.folder.child(dir, name))
		if err != nil {
			return err
		}
		c.folder.moves.Lock()
		defer c.folder.moves.Unlock()
		if err := unix.Unlinkat(dir.fd, name, flags); err != nil {
			return err
		}
		c.folder.forget(file, dir, name)
		return nil
	})
	c.putStatus(err)
	c.putChange(changed)
	return nil
}

// forget tells the index that a file has lost a name.
func (f *folder) forget(file, dir *node, name string) {
	if f.refresh(file) == nil {
		f.index.forget(file, dir, name)
	}
}

func (c *call) rename() error {
	fromHandle, fromName, toHandle, toName := c.in.handle(), c.in.string(), c.in.handle(), c.in.string()
	from, err := c.openDirectory(fromHandle)
	if err != nil {
		return err
	}
	to, err := c.openDirectory(toHandle)
	if err != nil {
		return err
	}
	for _, name := range []string{fromName, toName} {
		if err := checkName(name, statusInvalid); err != nil {
			return err
		}
	}
	defer c.folder.lockChanges(from, to)()
	fromBefore, toBefore := c.folder.current(from), c.folder.current(to)
	c.putStatus(c.move(from, fromName, to, toName))
	c.putChange(change{fromBefore, c.folder.current(from)})
	c.putChange(change{toBefore, c.folder.current(to)})
	return nil
}

func (c *call) move(from *node, fromName string, to *node, toName string) error {
	f := c.folder
	file, err := c.keep(f.child(from, fromName))
	if err != nil {
		return err
	}
	replaced, _ := c.keep(f.child(to, toName)) // nil if the name is free
	f.moves.Lock()
	defer f.moves.Unlock()
	if err := unix.Renameat(from.fd, fromName, to.fd, toName); err != nil {
		return err
	}
	if replaced != nil {
		f.forget(replaced, to, toName)
	}
	f.index.forget(file, from, fromName)
	f.index.remember(file, to, toName, unknownCookie)
	return nil
}

func (c *call) link() error {
	fileHandle, dirHandle, name := c.in.handle(), c.in.handle(), c.in.string()
	file, err := c.open(fileHandle)
	if err != nil {
		return err
	}
	dir, err := c.openDirectory(dirHandle)
	if err != nil {
		return err
	}
	if err := checkName(name, statusExists); err != nil {
		return err
	}
	// A second name would keep a device or a set-uid program after the host has removed it.
	if file.isDevice() || file.mode()&setIDBits != 0 {
		return statusNotPermitted
	}
	changed, err := c.folder.change(dir, func() error {
		// This follows only the link in /proc, and so works for a symbolic link too.
		return unix.Linkat(c.folder.descriptors, file.procName(), dir.fd, name, unix.AT_SYMLINK_FOLLOW)
	})
	linked := c.folder.current(file)
	if err == nil {
		c.folder.index.remember(file, dir, name, unknownCookie)
	}
	c.putStatus(err)
	c.putOptionalAttributes(linked)
	c.putChange(changed)
	return nil
}

//go:build linux

package nfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// How CREATE treats a name that exists (createmode3).
const (
	createUnchecked = iota
	createGuarded
	createExclusive
)

// The modes of new files for which the client gives none.
const (
	defaultFileMode      = 0o644
	defaultDirectoryMode = 0o755
)

// addEntry runs a procedure that makes a file, and writes its result. makeFile returns the new file.
func (c *call) addEntry(handle []byte, name string, makeFile func(dir *node) (*node, error)) error {
	dir, err := c.openDirectory(handle)
	if err != nil {
		return err
	}
	if err := checkName(name, statusExists); err != nil {
		return err
	}
	var file *node
	changed, err := c.folder.change(dir, func() (err error) {
		file, err = makeFile(dir)
		if err == nil {
			c.folder.index.remember(file, dir, name, unknownCookie)
		}
		return err
	})
	c.putStatus(err)
	if err == nil {
		c.out.bool(true)
		c.putHandle(file)
		c.putOptionalAttributes(c.folder.current(file))
	}
	c.putChange(changed)
	return nil
}

// finishEntry opens a file that was just made, and sets its attributes. That also undoes the umask.
func (c *call) finishEntry(dir *node, name string, wanted newAttributes) (*node, error) {
	file, err := c.keep(c.folder.child(dir, name))
	if err != nil {
		return nil, err
	}
	wanted.hasSize = wanted.hasSize && wanted.size > 0 && file.isRegular()
	return file, c.folder.apply(file, wanted)
}

func (c *call) create() error {
	handle, name, how := c.in.handle(), c.in.string(), c.in.upTo(createExclusive)
	var wanted newAttributes
	if how == createExclusive {
		wanted = newAttributes{atime: verifierTime(c.in.uint64()), mtime: keepTime}
	} else {
		wanted = c.in.newAttributes()
	}
	mode := wanted.permissions(defaultFileMode)
	if how == createExclusive {
		mode = 0o600 // private until the client sets the mode, which is its next call
	}
	return c.addEntry(handle, name, func(dir *node) (*node, error) {
		fd, err := unix.Openat(dir.fd, name, unix.O_CREAT|unix.O_EXCL|unix.O_RDONLY|unix.O_CLOEXEC, mode)
		if errors.Is(err, unix.EEXIST) && how != createGuarded {
			return c.createExisting(dir, name, how, wanted)
		}
		if err != nil {
			return nil, err
		}
		file, err := c.keep(c.folder.newNode(fd))
		if err != nil {
			return nil, err
		}
		wanted.hasSize = wanted.hasSize && wanted.size > 0
		return file, c.folder.apply(file, wanted)
	})
}

// verifierTime is the access time in which a new file keeps the verifier of an exclusive CREATE, so
// that a repeated call is known even after a restart. The time of modification, which builds go by,
// stays true.
func verifierTime(verifier uint64) unix.Timespec {
	mixed := scatter(verifier)
	return unix.Timespec{Sec: int64(mixed >> 34), Nsec: int64(uint32(mixed) % 1e9)}
}

func (c *call) createExisting(dir *node, name string, how uint32, wanted newAttributes) (*node, error) {
	file, err := c.keep(c.folder.child(dir, name))
	switch {
	case err != nil:
		return nil, err
	case !file.isRegular():
		return nil, statusExists
	case how == createExclusive && (file.stat.Atim != wanted.atime || file.stat.Size != 0):
		return nil, statusExists
	case wanted.hasSize:
		// As with open(2), a file that exists is truncated, and keeps its mode.
		return file, c.folder.truncate(file, wanted.size)
	default:
		return file, nil
	}
}

func (c *call) mkdir() error {
	handle, name, wanted := c.in.handle(), c.in.string(), c.in.newAttributes()
	return c.addEntry(handle, name, func(dir *node) (*node, error) {
		if err := unix.Mkdirat(dir.fd, name, wanted.permissions(defaultDirectoryMode)); err != nil {
			return nil, err
		}
		return c.finishEntry(dir, name, wanted)
	})
}

// symlink stores any target. Only the client follows links, among its own files.
func (c *call) symlink() error {
	handle, name, wanted, target := c.in.handle(), c.in.string(), c.in.newAttributes(), c.in.string()
	return c.addEntry(handle, name, func(dir *node) (*node, error) {
		if err := unix.Symlinkat(target, dir.fd, name); err != nil {
			return nil, err
		}
		return c.finishEntry(dir, name, wanted)
	})
}

// mknod makes FIFOs and sockets, which are only names: their data stays in the client.
func (c *call) mknod() error {
	handle, name := c.in.handle(), c.in.string()
	var kind uint32
	switch c.in.uint32() {
	case typeFIFO:
		kind = unix.S_IFIFO
	case typeSocket:
		kind = unix.S_IFSOCK
	case typeBlockDevice, typeCharacterDevice:
		return statusNotPermitted
	default:
		return statusBadType
	}
	wanted := c.in.newAttributes()
	return c.addEntry(handle, name, func(dir *node) (*node, error) {
		if err := unix.Mknodat(dir.fd, name, kind|wanted.permissions(defaultFileMode), 0); err != nil {
			return nil, err
		}
		return c.finishEntry(dir, name, wanted)
	})
}

//go:build linux

package nfs

import "math"

// listing is a READDIR or READDIRPLUS.
type listing struct {
	handle    []byte
	cookie    uint64
	nameBytes uint32 // the most for the ids, names and cookies
	allBytes  uint32 // the most for the whole result
	plus      bool   // with attributes and handles
}

func (d *decoder) listing() listing {
	l := listing{handle: d.handle(), cookie: d.uint64()}
	d.uint64() // the cookie verifier; cookies never expire
	return l
}

func (c *call) readdir() error {
	l := c.in.listing()
	l.nameBytes, l.allBytes = math.MaxUint32, c.in.uint32()
	return c.list(l)
}

func (c *call) readdirplus() error {
	l := c.in.listing()
	l.nameBytes, l.allBytes, l.plus = c.in.uint32(), c.in.uint32(), true
	return c.list(l)
}

func (c *call) list(l listing) error {
	dir, err := c.openDirectory(l.handle)
	if err != nil {
		return err
	}
	// The protocol's limit leaves the status out. Counting it is safe with a client that does not.
	const endBytes = 2 * 4 // the end of the list, and whether the directory ends there
	limit := len(c.out.data) + int(min(l.allBytes, maxTransfer)) - endBytes
	c.putStatus(nil)
	c.putOptionalAttributes(dir)
	c.out.uint64(0)
	if len(c.out.data) > limit {
		return statusTooSmall
	}

	listed, nameBytes, complete := 0, 0, true
	for found, err := range c.folder.entries(dir, int64(l.cookie), largeListing) {
		if err != nil {
			return err
		}
		start := len(c.out.data)
		c.out.bool(true)
		c.out.uint64(uint64(found.id))
		c.out.string(found.name)
		c.out.uint64(uint64(found.next))
		nameBytes += len(c.out.data) - start
		if l.plus {
			c.putEntryDetails(dir, found)
		}
		if len(c.out.data) > limit || listed > 0 && nameBytes > int(l.nameBytes) {
			c.out.data = c.out.data[:start]
			complete = false
			break
		}
		listed++
	}
	if listed == 0 && !complete {
		return statusTooSmall
	}
	c.out.bool(false)
	c.out.bool(complete)
	return nil
}

// putEntryDetails writes an entry's attributes and handle. Where it leaves them out, the client looks the name up.
func (c *call) putEntryDetails(dir *node, found entry) {
	file, err := c.openEntry(dir, found.name, found.cookie)
	if err == nil {
		defer file.close()
	}
	if err != nil || file.id != found.id {
		c.out.bool(false)
		c.out.bool(false)
		return
	}
	c.putOptionalAttributes(file)
	c.out.bool(true)
	c.putHandle(file)
}

//go:build linux

package nfs

import (
	"cmp"
	"fmt"
	"strings"
)

// mount gives out the handle of the folder.
func (c *call) mount() error {
	path := c.in.string()
	if c.in.failed {
		return errGarbage
	}
	if c.name != "" {
		var named bool
		if path, named = strings.CutPrefix(path, "/"+c.name); !named {
			return statusNoEntry
		}
		path = cmp.Or(path, "/")
	}
	c.owner = whoeverAsks
	if path != "/" {
		_, err := fmt.Sscanf(path, exportFormat, &c.owner.uid, &c.owner.gid)
		if err != nil || path != ExportPath(c.owner.uid, c.owner.gid) {
			return statusNoEntry
		}
	}
	c.putStatus(nil)
	c.putHandle(c.folder.root)
	c.out.uint32(1, authSys) // the list of flavors
	return nil
}

// dump lists no mounts, since the server keeps no record of them.
func (c *call) dump() error {
	c.out.bool(false)
	return nil
}

func (c *call) export() error {
	c.out.bool(true)
	c.out.string("/" + c.name)
	c.out.bool(false) // no groups
	c.out.bool(false) // no more exports
	return nil
}

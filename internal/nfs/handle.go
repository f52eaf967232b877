//go:build linux

package nfs

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"math"
)

// A handle holds a file's identity, the mount's owner and a signature. It holds no path, so a file
// has the same handle under all its names, after a rename and after a restart.
const (
	handleBodySize = 24
	handleSize     = 32
	maxHandleSize  = 64 // of the protocol
)

// whoeverAsks is the owner of a mount whose files belong to the user of each call.
var whoeverAsks = user{math.MaxUint32, math.MaxUint32}

// signer signs handles, so that a forged one is refused before it costs a search. Confinement does
// not rest on it: a handle only ever selects among the files that were found inside the folder.
type signer struct {
	key  [sha256.Size]byte
	fsid uint64
}

func newSigner(shareID string) signer {
	fsid := sha256.Sum256([]byte("fsid " + shareID))
	return signer{key: sha256.Sum256([]byte("handle " + shareID)), fsid: binary.BigEndian.Uint64(fsid[:])}
}

func (s *signer) sign(body []byte) uint64 {
	var message [sha256.Size + handleBodySize]byte
	copy(message[:], s.key[:])
	copy(message[sha256.Size:], body)
	sum := sha256.Sum256(message[:])
	return binary.BigEndian.Uint64(sum[:])
}

func (s *signer) signed(handle []byte) bool {
	var signature [handleSize - handleBodySize]byte
	binary.BigEndian.PutUint64(signature[:], s.sign(handle[:handleBodySize]))
	return subtle.ConstantTimeCompare(signature[:], handle[handleBodySize:]) == 1
}

func (c *call) putHandle(file *node) {
	c.out.uint32(handleSize)
	start := len(c.out.data)
	c.out.uint64(uint64(file.id), file.generation)
	c.out.uint32(c.owner.uid, c.owner.gid)
	c.out.uint64(c.signer.sign(c.out.data[start:]))
}

func (d *decoder) handle() []byte { return d.opaque(maxHandleSize) }

// open finds the file of a handle, and keeps it until the call ends. A procedure calls it once it
// has read all its arguments, so it is also what refuses malformed ones.
func (c *call) open(handle []byte) (*node, error) {
	switch {
	case c.in.failed:
		return nil, errGarbage
	case len(handle) != handleSize:
		return nil, statusBadHandle
	case !c.signer.signed(handle):
		return nil, statusStale
	}
	body := decoder{rest: handle}
	id, generation := fileID(body.uint64()), body.uint64()
	c.owner = user{uid: body.uint32(), gid: body.uint32()}
	file, err := c.keep(c.folder.find(c.ctx, id))
	if err != nil {
		return nil, err
	}
	if file.generation != generation {
		return nil, statusStale // another file has taken the inode
	}
	return file, nil
}

func (c *call) openDirectory(handle []byte) (*node, error) {
	dir, err := c.open(handle)
	if err != nil {
		return nil, err
	}
	if !dir.isDirectory() {
		return nil, statusNotDirectory
	}
	return dir, nil
}

// keep closes a file when the call ends.
func (c *call) keep(file *node, err error) (*node, error) {
	if err == nil {
		c.opened = append(c.opened, file)
	}
	return file, err
}

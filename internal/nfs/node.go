//go:build linux

package nfs

import (
	"errors"
	"hash/fnv"
	"strconv"

	"golang.org/x/sys/unix"
)

// fileID tells the folder's files apart. It is the inode number, mixed with the device for a file
// of another file system than the folder's.
type fileID uint64

// node is a file of any type, held by an O_PATH descriptor. Such a descriptor follows no link and
// opens no FIFO or device, and whatever is done through it reaches the file that was checked.
type node struct {
	fd         int
	id         fileID
	generation uint64 // tells apart the files that have had one inode number
	stat       unix.Stat_t
}

const (
	pathFlags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	setIDBits = unix.S_ISUID | unix.S_ISGID

	// atHandleFID (Linux 6.5) asks for a handle that only identifies, which any file system can give.
	atHandleFID = 0x200
)

func (n *node) close()            { unix.Close(n.fd) }
func (n *node) kind() uint32      { return n.stat.Mode & unix.S_IFMT }
func (n *node) mode() uint32      { return n.stat.Mode &^ unix.S_IFMT }
func (n *node) isDirectory() bool { return n.kind() == unix.S_IFDIR }
func (n *node) isRegular() bool   { return n.kind() == unix.S_IFREG }
func (n *node) isDevice() bool    { return n.kind() == unix.S_IFCHR || n.kind() == unix.S_IFBLK }

// procName is the node's name in /proc/self/fd, for the system calls that take no O_PATH descriptor.
func (n *node) procName() string { return strconv.Itoa(n.fd) }

func (f *folder) idOf(device, inode uint64) fileID {
	return fileID(inode ^ scatter(device^f.device))
}

// scatter spreads nearby numbers over all 64 bits, and leaves zero as it is.
func scatter(number uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	number *= goldenRatio
	return (number ^ number>>32) * goldenRatio
}

// newNode takes over a descriptor.
func (f *folder) newNode(fd int) (*node, error) {
	file := &node{fd: fd}
	err := f.refresh(file)
	if err == nil {
		file.generation, err = generationOf(fd)
	}
	if err != nil {
		file.close()
		return nil, err
	}
	file.id = f.idOf(file.stat.Dev, file.stat.Ino)
	return file, nil
}

// generationOf hashes the kernel's own handle, which holds the inode's generation. The time of birth
// would not do: ext4 reuses an inode within one tick of the clock. It is zero where there is no handle.
func generationOf(fd int) (uint64, error) {
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.EOPNOTSUPP) {
		handle, _, err = unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH|atHandleFID)
	}
	if errors.Is(err, unix.ENOMEM) {
		return 0, err
	}
	if err != nil {
		return 0, nil
	}
	hash := fnv.New64a()
	hash.Write(handle.Bytes())
	return hash.Sum64(), nil
}

// refresh reads a node's attributes again.
func (f *folder) refresh(file *node) error {
	f.modes.RLock()
	defer f.modes.RUnlock()
	return unix.Fstat(file.fd, &file.stat)
}

// child opens an entry of a directory. The name must have been checked.
func (f *folder) child(dir *node, name string) (*node, error) {
	fd, err := unix.Openat(dir.fd, name, pathFlags, 0)
	if err != nil {
		return nil, err
	}
	return f.newNode(fd)
}

func (f *folder) chmod(file *node, mode uint32) error {
	f.modes.RLock()
	defer f.modes.RUnlock()
	return unix.Fchmodat(f.descriptors, file.procName(), mode, 0)
}

// openData opens a regular file with O_RDONLY or O_WRONLY.
//
// NFS has no open, so a client that made a file with mode 0444 still sends writes for it. The owner
// is therefore let in whatever the mode says (RFC 1813, section 4.4). Without a capability, that
// takes adding the permission for the moment of the open.
func (f *folder) openData(file *node, access int) (int, error) {
	if file.isDirectory() {
		return -1, statusIsDirectory
	}
	if !file.isRegular() {
		return -1, statusInvalid
	}
	// O_NONBLOCK keeps another process's lease on the file from blocking the call.
	flags := access | unix.O_CLOEXEC | unix.O_NONBLOCK
	fd, err := unix.Openat(f.descriptors, file.procName(), flags, 0)
	if !errors.Is(err, unix.EACCES) || f.readOnly || file.stat.Uid != f.uid {
		return fd, err
	}

	f.modes.Lock()
	defer f.modes.Unlock()
	if err := unix.Fstat(file.fd, &file.stat); err != nil {
		return -1, err
	}
	if err := unix.Fchmodat(f.descriptors, file.procName(), file.mode()|unix.S_IRUSR|unix.S_IWUSR, 0); err != nil {
		return -1, err
	}
	fd, err = unix.Openat(f.descriptors, file.procName(), flags, 0)
	if restoreErr := unix.Fchmodat(f.descriptors, file.procName(), file.mode(), 0); restoreErr != nil && err == nil {
		unix.Close(fd)
		return -1, restoreErr
	}
	return fd, err
}

// openToChange opens a regular file for writing, and takes away its set-uid and set-gid bits.
func (f *folder) openToChange(file *node) (int, error) {
	fd, err := f.openData(file, unix.O_WRONLY)
	// The kernel takes them from another user's file, when that is written.
	if err != nil || file.mode()&setIDBits == 0 || file.stat.Uid != f.uid {
		return fd, err
	}
	if err := f.chmod(file, file.mode()&^setIDBits); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

//go:build linux

package nfs

import (
	"bytes"
	"encoding/binary"
	"iter"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bytes of directory entries to ask of the kernel at a time.
const (
	smallListing = 512 // room for one entry with the longest name
	largeListing = 8 << 10
)

// entry is one name in a directory. Its cookies are the kernel's offsets, which stay valid while
// other entries come and go, and from one open of the directory to the next.
type entry struct {
	name        string
	id          fileID
	isDirectory bool
	cookie      int64 // reading from here gives this entry
	next        int64 // reading from here gives the one after it
}

func (e entry) isDot() bool { return e.name == "." || e.name == ".." }

// entries lists a directory from a cookie on. An error is the last thing that it yields.
func (f *folder) entries(dir *node, cookie int64, bufferSize int) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		fd, err := unix.Openat(f.descriptors, dir.procName(), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			yield(entry{}, err)
			return
		}
		defer unix.Close(fd)
		if _, err := unix.Seek(fd, cookie, unix.SEEK_SET); err != nil {
			yield(entry{}, statusBadCookie)
			return
		}
		trueInodes := listsTrueInodes(fd)
		buffer := make([]byte, bufferSize)
		for {
			length, err := unix.Getdents(fd, buffer)
			if err != nil {
				yield(entry{}, err)
			}
			if length <= 0 {
				return
			}
			for rest := buffer[:length]; len(rest) > 0; {
				found, size := f.decodeEntry(dir, rest, trueInodes)
				found.cookie = cookie
				if !yield(found, nil) {
					return
				}
				cookie, rest = found.next, rest[size:]
			}
		}
	}
}

// listsTrueInodes says whether a directory's entries have the device and the inode numbers that stat
// would give. With overlayfs and FUSE, for example, they need not.
func listsTrueInodes(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	default:
		return false
	}
}

// decodeEntry reads one linux_dirent64, and also returns its size.
func (f *folder) decodeEntry(dir *node, record []byte, trueInodes bool) (entry, int) {
	var layout unix.Dirent
	size := int(binary.NativeEndian.Uint16(record[unsafe.Offsetof(layout.Reclen):]))
	name, _, _ := bytes.Cut(record[unsafe.Offsetof(layout.Name):size], []byte{0})
	kind := record[unsafe.Offsetof(layout.Type)]
	found := entry{
		name:        string(name),
		id:          f.idOf(dir.stat.Dev, binary.NativeEndian.Uint64(record[unsafe.Offsetof(layout.Ino):])),
		isDirectory: kind == unix.DT_DIR,
		next:        int64(binary.NativeEndian.Uint64(record[unsafe.Offsetof(layout.Off):])),
	}
	if found.name == ".." && dir.id == f.root.id {
		found.id = dir.id
		return found, size
	}
	// A directory may be a mount point or a subvolume, which has another id than its entry says.
	if !trueInodes || kind == unix.DT_DIR || kind == unix.DT_UNKNOWN {
		var stat unix.Stat_t
		if unix.Fstatat(dir.fd, found.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			found.id = f.idOf(stat.Dev, stat.Ino)
			found.isDirectory = stat.Mode&unix.S_IFMT == unix.S_IFDIR
		}
	}
	return found, size
}

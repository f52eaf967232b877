//go:build linux

package nfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// errLost says that a file is not where it was last seen.
var errLost = errors.New("the file has moved or is gone")

// folder finds the shared files by their ids.
//
// Opening by inode takes a capability, so it remembers where it saw each file. That is only a hint:
// each use opens the place anew from the root, without following a link, and checks what it got.
// There are three ways to a file, from the cheapest: its path, if the names on it are remembered;
// its directory, which is remembered for many more files; and a search of the whole folder.
type folder struct {
	root        *node
	device      uint64 // of the root
	descriptors int    // /proc/self/fd
	uid         uint32 // of this process
	readOnly    bool

	index  *index
	search search

	// moves is held to remove or rename a file and tell the index, and shared to follow a path.
	moves sync.RWMutex
	// modes is held while openData has changed a mode, and shared to read or set one.
	modes sync.RWMutex
	// changes keeps the client's other changes from falling between the before and after of one.
	changes [64]sync.Mutex
}

func openFolder(share Share) (*folder, error) {
	top, err := share.Root.Open(".")
	if err != nil {
		return nil, err
	}
	defer top.Close()
	fd, err := openBeneath(int(top.Fd()), ".")
	if err != nil {
		return nil, os.NewSyscallError("openat2", err)
	}
	f := &folder{uid: uint32(os.Geteuid()), readOnly: share.ReadOnly}
	f.search.turn = make(chan struct{}, 1)
	f.root, err = f.newNode(fd)
	if err != nil {
		return nil, err
	}
	f.device = f.root.stat.Dev
	f.root.id = f.idOf(f.device, f.root.stat.Ino)
	f.descriptors, err = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		f.root.close()
		return nil, fmt.Errorf("open /proc/self/fd: %w", err)
	}
	f.index = &index{root: f.root.id, table: table{maxSlots: maxTableSlots}}
	return f, nil
}

func (f *folder) close() {
	f.root.close()
	unix.Close(f.descriptors)
	f.index.table.release()
}

// openBeneath confines a path as os.Root does, but in one system call, and follows no link at all.
func openBeneath(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: pathFlags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
}

// find opens the file that has an id now.
func (f *folder) find(ctx context.Context, id fileID) (*node, error) {
	file, err := f.findKnown(id)
	if errors.Is(err, errLost) {
		return f.searchFor(ctx, id)
	}
	return file, err
}

// findKnown is find without a search.
func (f *folder) findKnown(id fileID) (*node, error) {
	file, err := f.openByPath(id)
	if !errors.Is(err, errLost) {
		return file, err
	}
	if f.index.isGone(id) {
		return nil, statusStale
	}
	return f.openByDirectory(id, 0)
}

// openByPath tries the remembered paths of a file.
func (f *folder) openByPath(id fileID) (*node, error) {
	f.moves.RLock()
	defer f.moves.RUnlock()
	for _, path := range f.index.paths(id) {
		file, err := f.openExpected(f.root, path, id)
		if !errors.Is(err, errLost) {
			return file, err
		}
	}
	return nil, errLost
}

// openExpected opens a path below dir, if that leads to the file with the id.
func (f *folder) openExpected(dir *node, path string, id fileID) (*node, error) {
	fd, err := openBeneath(dir.fd, path)
	if err != nil {
		return nil, lostIfMoved(err)
	}
	file, err := f.newNode(fd)
	if err != nil {
		return nil, err
	}
	if file.id != id {
		file.close()
		return nil, errLost
	}
	return file, nil
}

func lostIfMoved(err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EXDEV, unix.ENAMETOOLONG:
		return errLost
	default:
		return err
	}
}

// openDirectory opens a directory without a search. depth counts the files below it that wait for it.
func (f *folder) openDirectory(id fileID, depth int) (*node, error) {
	dir, err := f.openByPath(id)
	if errors.Is(err, errLost) {
		return f.openByDirectory(id, depth)
	}
	return dir, err
}

// openByDirectory looks for a file in the directory where it was last seen.
func (f *folder) openByDirectory(id fileID, depth int) (*node, error) {
	place, name, known := f.index.place(id)
	if !known || depth > maxDepth {
		return nil, errLost
	}
	dir, err := f.openDirectory(place.parent, depth+1)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	if name != "" {
		file, err := f.openExpected(dir, name, id)
		if !errors.Is(err, errLost) {
			return file, err
		}
	}
	name, err = f.nameIn(dir, id, place.cookie)
	if err != nil {
		return nil, lostIfMoved(err)
	}
	file, err := f.openExpected(dir, name, id)
	if err == nil {
		f.index.remember(file, dir, name, unknownCookie)
	}
	return file, err
}

// nameIn finds a file's name in a directory. If the file is not at cookie, it reads the whole
// directory and notes where each entry is, so that the other files need no such reading.
func (f *folder) nameIn(dir *node, id fileID, cookie int64) (string, error) {
	if cookie != unknownCookie {
		for entry, err := range f.entries(dir, cookie, smallListing) {
			if err == nil && entry.id == id && !entry.isDot() {
				return entry.name, nil
			}
			break
		}
	}
	name := ""
	for entry, err := range f.entries(dir, 0, largeListing) {
		if err != nil {
			return "", err
		}
		if entry.isDot() {
			continue
		}
		f.index.note(dir, entry)
		if entry.id == id {
			name = entry.name
		}
	}
	if name == "" {
		return "", errLost
	}
	return name, nil
}

// parent opens the directory above dir, or the root if dir is the root.
func (f *folder) parent(ctx context.Context, dir *node) (*node, error) {
	if dir.id == f.root.id {
		return f.find(ctx, dir.id)
	}
	// The host may have just moved dir out of the folder. So ".." only gives an id to look for inside.
	var above unix.Stat_t
	if err := unix.Fstatat(dir.fd, "..", &above, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	return f.find(ctx, f.idOf(above.Dev, above.Ino))
}

// lockChanges keeps the client's other changes away from two files, which may be the same.
func (f *folder) lockChanges(a, b *node) (unlock func()) {
	count := fileID(len(f.changes))
	first := &f.changes[min(a.id%count, b.id%count)]
	second := &f.changes[max(a.id%count, b.id%count)]
	first.Lock()
	if first == second {
		return first.Unlock
	}
	second.Lock()
	return func() {
		second.Unlock()
		first.Unlock()
	}
}

package guest

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// stage is a temporary folder that collects a download beside its destination. Every path goes through an
// os.Root, which confines it even if the checks of names have missed something.
type stage struct {
	destination *os.Root
	inside      *os.Root
	name        string // of inside, in destination
	top         string // the tree's name in both
	folders     []stagedFolder
	buffer      []byte

	// makesParents is for a tree that lacks entries for some folders. One that is there already keeps its mode.
	makesParents bool
}

// stagedFolder holds what a folder gets last, since filling it needs write access and changes its time.
type stagedFolder struct {
	name string
	mode fs.FileMode
	time time.Time
}

// newStage takes over destination, which is the placement's folder.
func newStage(destination *os.Root, to placement) (*stage, error) {
	s := &stage{destination: destination, name: stagePrefix + rand.Text(), top: to.name, buffer: make([]byte, streamBuffer)}
	err := destination.Mkdir(s.name, 0o700)
	if err == nil {
		s.inside, err = destination.OpenRoot(s.name)
	}
	if err != nil {
		_ = destination.Close()
		return nil, fmt.Errorf("cannot write in %s: %w", path.Clean(to.folder), errors.Unwrap(err))
	}
	return s, nil
}

func (s *stage) close() error {
	// Each step runs even if another fails.
	return errors.Join(s.inside.Close(), s.destination.RemoveAll(s.name), s.destination.Close())
}

func (s *stage) add(entry *tar.Header, content io.Reader) error {
	entry = under(s.top, entry)
	if entry.Name == "." {
		return nil // the user's own folder keeps its mode
	}
	if s.makesParents {
		if err := s.inside.MkdirAll(path.Dir(entry.Name), 0o777); err != nil {
			return err
		}
	}
	mode := entry.FileInfo().Mode().Perm()
	switch entry.Typeflag {
	case tar.TypeDir:
		s.folders = append(s.folders, stagedFolder{entry.Name, mode, entry.ModTime})
		return s.inside.Mkdir(entry.Name, 0o700) // like O_EXCL below, it fails on a link
	case tar.TypeLink:
		return s.inside.Link(entry.Linkname, entry.Name)
	case tar.TypeSymlink:
		return s.addSymlink(entry)
	}
	file, err := s.inside.OpenFile(entry.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, s.buffer) // the wrapper hides ReadFrom, which would use a smaller buffer
	if err == nil {
		err = file.Chmod(mode)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return s.inside.Chtimes(entry.Name, time.Time{}, entry.ModTime)
}

func (s *stage) addSymlink(entry *tar.Header) error {
	if err := s.inside.Symlink(entry.Linkname, entry.Name); err != nil {
		return err
	}
	parent, err := s.inside.Open(path.Dir(entry.Name))
	if err != nil {
		return err
	}
	defer parent.Close()
	at := unix.NsecToTimespec(entry.ModTime.UnixNano())
	return unix.UtimesNanoAt(int(parent.Fd()), path.Base(entry.Name), []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// commit moves the tree into place, merging it with folders that are there.
func (s *stage) commit() error {
	var moves []string
	if err := s.plan(".", &moves); err != nil {
		return err
	}
	for _, name := range moves {
		if err := s.destination.Rename(path.Join(s.name, name), name); err != nil {
			return err
		}
	}
	slices.SortFunc(s.folders, func(a, b stagedFolder) int { return strings.Compare(b.name, a.name) }) // children first
	for _, folder := range s.folders {
		if err := s.destination.Chtimes(folder.name, time.Time{}, folder.time); err != nil {
			return err
		}
		if err := s.destination.Chmod(folder.name, folder.mode); err != nil {
			return err
		}
	}
	return nil
}

// plan lists what to rename from a staged folder. It never follows a link in the
// destination, which an earlier copy may have brought from the same guest.
func (s *stage) plan(folder string, moves *[]string) error {
	open, err := s.inside.Open(folder)
	if err != nil {
		return err
	}
	entries, err := open.ReadDir(-1)
	if err = errors.Join(err, open.Close()); err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		old, err := s.destination.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && !old.IsDir() && !entry.IsDir():
			*moves = append(*moves, name)
		case err != nil:
			return err
		case old.IsDir() != entry.IsDir():
			return fmt.Errorf("%q is a folder on one side only; remove it first", name)
		default:
			if old.Mode()&0o200 == 0 {
				_ = s.destination.Chmod(name, old.Mode()|0o200) // if this fails, so does the rename
			}
			if err := s.plan(name, moves); err != nil {
				return err
			}
		}
	}
	return nil
}

package build

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// MaxUpload is the limit on the files of an uploaded context together.
const MaxUpload = 64 * size.GiB

// Context is the folder whose files a build may copy. The caller must Close it.
type Context struct {
	root  *os.Root
	lease *state.Lease // of an upload's files
}

// OpenContext returns a folder on the host as a context.
func OpenContext(folder string) (*Context, error) {
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.NotFound.Errorf("the folder %q does not exist", folder)
	case err == nil && !info.IsDir():
		return nil, fault.Invalid.Errorf("%q is not a folder; give the folder whose files COPY may read", folder)
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	return &Context{root: root}, nil
}

// ReceiveContext unpacks a tar stream into a scratch folder of the state directory.
func ReceiveContext(ctx context.Context, dir state.Dir, archive io.Reader) (*Context, error) {
	lease, err := dir.NewLease()
	if err != nil {
		return nil, err
	}
	c := &Context{lease: lease}
	if err := c.receive(ctx, archive); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Context) receive(ctx context.Context, archive io.Reader) error {
	folder, err := c.lease.Scratch()
	if err != nil {
		return err
	}
	if c.root, err = os.OpenRoot(folder); err != nil {
		return err
	}
	room := MaxUpload
	return guest.ReadArchive(ctx, archive, func(entry *tar.Header, content io.Reader) error {
		if entry.Size > room {
			return fault.Invalid.Errorf("the context is over the limit of %s", size.Format(MaxUpload))
		}
		room -= entry.Size
		if err := context.Cause(ctx); err != nil || entry.Name == "." {
			return err
		}
		if err := checkSpace(folder, entry.Size); err != nil {
			return err
		}
		return c.add(entry, content)
	})
}

// checkSpace keeps an upload from taking the room that running VMs need.
func checkSpace(folder string, wanted int64) error {
	free, err := state.FreeSpace(folder)
	if err == nil && free-wanted < state.ReservedSpace {
		return fault.Conflict.Errorf("the context does not fit in the %s that the host has free; make room, as with %s", size.Format(free), vocab.Collect)
	}
	return err
}

// add stores one entry. A folder stays open to its owner, who has to remove it again.
func (c *Context) add(entry *tar.Header, content io.Reader) error {
	if err := c.root.MkdirAll(path.Dir(entry.Name), 0o755); err != nil {
		return err
	}
	mode := entry.FileInfo().Mode().Perm()
	if entry.Typeflag == tar.TypeDir {
		if err := c.root.MkdirAll(entry.Name, 0o700); err != nil {
			return err
		}
		return c.root.Chmod(entry.Name, mode|0o700)
	}
	if err := c.root.RemoveAll(entry.Name); err != nil { // a later entry replaces an earlier one
		return err
	}
	switch entry.Typeflag {
	case tar.TypeSymlink:
		return c.root.Symlink(entry.Linkname, entry.Name)
	case tar.TypeLink:
		return c.root.Link(entry.Linkname, entry.Name)
	}
	created, err := c.root.Create(entry.Name)
	if err != nil {
		return err
	}
	_, err = io.Copy(created, content)
	if err := errors.Join(err, created.Chmod(mode|0o400), created.Close()); err != nil {
		return err
	}
	return c.root.Chtimes(entry.Name, time.Time{}, entry.ModTime)
}

// Close ends the use of the context, and removes an upload's files.
func (c *Context) Close() {
	if c.root != nil {
		_ = c.root.Close()
	}
	if c.lease != nil {
		c.lease.Release()
	}
}

// Dockerfile reads a Dockerfile in the context, with its own ignore file if it has one.
func (c *Context) Dockerfile(name string) (File, error) {
	content, err := c.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, fault.NotFound.Errorf("the context has no %.200q; name the Dockerfile with %s", name, FileField)
	}
	if err != nil {
		return File{}, err
	}
	ignore, err := c.read(name + IgnoreFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return File{}, err
	}
	return File{Name: name, Content: content, Ignore: ignore}, nil
}

// read returns a small file of the context.
func (c *Context) read(name string) ([]byte, error) {
	info, err := c.root.Stat(name)
	switch {
	case err != nil:
		return nil, unreadable(name, err)
	case !info.Mode().IsRegular():
		return nil, fault.Invalid.Errorf("%.200q in the context is not a file", name)
	case info.Size() > MaxFile:
		return nil, fault.Invalid.Errorf("%.200q is over %s; is it the right file?", name, size.Format(MaxFile))
	}
	content, err := c.root.ReadFile(name)
	if err != nil {
		return nil, unreadable(name, err)
	}
	return content, nil
}

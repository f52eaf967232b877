package guest

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

// Limits of one copy. Xcode has about 150,000 files, and a path in macOS ends at 1,024 bytes.
const (
	maxEntries    = 5_000_000
	maxNameLength = 4096
)

// A tree yields a file, or a folder and all below it. Names are clean and relative,
// and the top is ".". The content can be read only during the call.
type (
	tree    func(visit visitor) error
	visitor func(entry *tar.Header, content io.Reader) error
)

// portable keeps the fields that both host and guest can restore. In GNU's format a name is plain
// bytes, where pax would have the guest's tar convert it for its locale.
func portable(entry *tar.Header, name string) *tar.Header {
	kept := &tar.Header{
		Format: tar.FormatGNU, Typeflag: entry.Typeflag, Name: name,
		Linkname: entry.Linkname, Mode: entry.Mode & 0o7777, ModTime: entry.ModTime,
	}
	if entry.Typeflag == tar.TypeReg {
		kept.Size = entry.Size
	}
	return kept
}

// under returns the entry as it is named in an archive that holds its tree at top.
func under(top string, entry *tar.Header) *tar.Header {
	moved := portable(entry, path.Join(top, entry.Name))
	if entry.Typeflag == tar.TypeLink {
		moved.Linkname = path.Join(top, entry.Linkname)
	}
	return moved
}

func writeEntry(archive *tar.Writer, entry *tar.Header, content io.Reader, buffer []byte) error {
	if err := archive.WriteHeader(entry); err != nil || entry.Size == 0 {
		return err
	}
	n, err := io.CopyBuffer(archive, io.LimitReader(content, entry.Size), buffer)
	if err == nil && n < entry.Size {
		return fmt.Errorf("%q shrank while it was being copied", path.Base(entry.Name))
	}
	return err
}

// checker accepts only entries that stay inside their tree, whoever wrote the archive.
type checker struct {
	count int
	links map[string]bool
}

// check cleans the entry's names, and reports whether it is of a kind that is copied.
func (c *checker) check(ctx context.Context, entry *tar.Header) (bool, error) {
	c.count++
	if c.count > maxEntries {
		return false, fault.Invalid.Errorf("the archive has over %d entries; copy it in parts", maxEntries)
	}
	name, err := c.localName(entry.Name)
	if err != nil {
		return false, err
	}
	entry.Name = name
	switch entry.Typeflag {
	case tar.TypeDir:
	case tar.TypeReg, tar.TypeGNUSparse:
		entry.Typeflag = tar.TypeReg
	case tar.TypeLink:
		entry.Linkname, err = c.localName(entry.Linkname)
		if entry.Linkname == entry.Name { // GNU tar writes this for a file that it was given twice
			return false, nil
		}
		if c.links[entry.Linkname] {
			c.links[entry.Name] = true
		}
	case tar.TypeSymlink:
		if len(entry.Linkname) > maxNameLength {
			return false, fault.Invalid.Errorf("the target of the link %q is over %d bytes", entry.Name, maxNameLength)
		}
		c.links[entry.Name] = true
	case tar.TypeXGlobalHeader:
		return false, nil
	default:
		warnSkipped(ctx, entry.Name)
		return false, nil
	}
	if entry.Name == "." && entry.Typeflag != tar.TypeDir {
		return false, fault.Invalid.Errorf("the archive replaces its own top folder")
	}
	return true, err
}

func warnSkipped(ctx context.Context, name string) {
	event.Warnf(ctx, "skipped %q: it is not a file, a folder or a link", name)
}

// localName cleans a name, and refuses one that leaves the tree or passes through a link.
func (c *checker) localName(name string) (string, error) {
	if len(name) > maxNameLength {
		return "", fault.Invalid.Errorf("the name %.60q... in the archive is over %d bytes", name, maxNameLength)
	}
	if !filepath.IsLocal(name) || strings.Contains(name, "\x00") {
		return "", fault.Invalid.Errorf("the name %q in the archive points outside the destination", name)
	}
	name = path.Clean(name)
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if c.links[parent] {
			return "", fault.Invalid.Errorf("the name %q in the archive leads through the link %q", name, parent)
		}
	}
	return name, nil
}

func damagedArchive(cause error) error {
	return fault.Invalid.Errorf("the tar archive is damaged or cut short (%w)", cause)
}

// entryContent blames the archive for an entry that cannot be read to its end.
type entryContent struct{ archive *tar.Reader }

func (c entryContent) Read(p []byte) (int, error) {
	n, err := c.archive.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damagedArchive(err)
	}
	return n, err
}

// archiveTree reads a tar stream of a folder's contents.
func archiveTree(ctx context.Context, from io.Reader) tree {
	return func(visit visitor) error {
		archive := tar.NewReader(from)
		entries := checker{links: map[string]bool{}}
		for {
			entry, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil && entries.count == 0 {
				return fault.Invalid.Errorf("the stream is not a tar archive, or is damaged or cut short (%w)", err)
			}
			if err != nil {
				return damagedArchive(err)
			}
			copied, err := entries.check(ctx, entry)
			if err != nil {
				return err
			}
			if !copied {
				continue
			}
			if err := visit(entry, entryContent{archive}); err != nil {
				return err
			}
		}
	}
}

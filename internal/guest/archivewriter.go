package guest

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"path/filepath"
	"strings"

	"cocoon-macos/internal/fault"
)

// ArchiveWriter makes one tar stream of several downloads. No name in it leaves the folder
// in which it is unpacked, or passes through a link, not even one from an earlier download.
type ArchiveWriter struct {
	archive *tar.Writer
	entries checker
	buffer  []byte
	cut     bool // in the middle of an entry
}

var errArchiveCut = errors.New("the archive is cut short, since a copy failed in the middle of a file")

// NewArchiveWriter returns a writer that must be closed.
func NewArchiveWriter(to io.Writer) *ArchiveWriter {
	return &ArchiveWriter{archive: tar.NewWriter(to), entries: checker{links: map[string]bool{}}, buffer: make([]byte, streamBuffer)}
}

// CheckArchivePath refuses a destination that is not inside an archive.
func CheckArchivePath(name string) error {
	if !filepath.IsLocal(name) || strings.Contains(name, "\x00") {
		return fault.Invalid.Errorf("%.80q is not a path inside an archive; give a relative one without ..", name)
	}
	return nil
}

// add writes a tree under the name top.
func (w *ArchiveWriter) add(ctx context.Context, source tree, top string) error {
	if w.cut {
		return errArchiveCut
	}
	return source(func(entry *tar.Header, content io.Reader) error {
		entry = under(top, entry)
		if w.entries.links[entry.Name] && entry.Typeflag != tar.TypeSymlink { // some programs would write through the link
			return fault.Invalid.Errorf("the archive has a link named %q already", entry.Name)
		}
		copied, err := w.entries.check(ctx, entry)
		if err != nil || !copied {
			return err
		}
		err = writeEntry(w.archive, entry, content, w.buffer)
		w.cut = err != nil
		return err
	})
}

// Close writes the archive's closing blocks, unless it was cut short.
func (w *ArchiveWriter) Close() error {
	if w.cut {
		return errArchiveCut
	}
	return w.archive.Close()
}

// DownloadInto adds a copy to an archive, in which To is a path. A file takes that name, unless it is . or ends in a slash.
func (c *Client) DownloadInto(ctx context.Context, job Copy, to *ArchiveWriter) error {
	if err := CheckArchivePath(job.To); err != nil {
		return err
	}
	err := c.receive(ctx, job.From, func(source tree, kind sourceKind) error {
		top := path.Clean(job.To)
		if kind == sourceFile && (top == "." || strings.HasSuffix(job.To, "/")) {
			top = path.Join(top, path.Base(job.From))
		}
		return to.add(ctx, source.metered(job.Progress, "copying "+job.From, 0), top)
	})
	return job.allowMissing(ctx, err)
}

// DownloadArchive writes a tar stream of the guest's file under its own name, of its folder's
// contents, or of what a glob matches. The stream has its closing blocks only if the copy was whole.
func (c *Client) DownloadArchive(ctx context.Context, from string, to io.Writer) error {
	archive := NewArchiveWriter(to)
	if err := c.DownloadInto(ctx, Copy{From: from, To: "."}, archive); err != nil {
		return err
	}
	return archive.Close()
}

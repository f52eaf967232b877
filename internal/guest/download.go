package guest

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"cocoon-macos/internal/fault"
)

// packScript says whether $1 is a file or a folder, in a line of its own, and then archives it.
// COPYFILE_DISABLE keeps the tar of macOS from adding ._ files of its own, and from skipping those that are there.
const packScript = `
export COPYFILE_DISABLE=1
if [ -d "$1" ]; then
	cd "$1" && echo folder && exec tar -c --format gnutar -b 256 -f - .
elif [ -f "$1" ] && [ -r "$1" ]; then
	echo file && exec tar -c --format gnutar -b 256 -L -f - "$1"
elif [ -e "$1" ]; then
	printf '%s is not a folder or a file that this user can read\n' "$1" >&2; exit 1
else
	exit 83
fi`

// sourceKind is what a path in the guest has turned out to be.
type sourceKind int

const (
	sourceFile sourceKind = iota
	sourceFolder
	sourceMatches // of a glob
)

// receive calls use with the guest's file, tree or matches, which are untrusted.
// Only when it returns nil has the guest confirmed that the tree was whole.
func (c *Client) receive(ctx context.Context, from string, use func(tree, sourceKind) error) error {
	used := false
	err := c.receivePacked(ctx, from, task{script: packScript, args: []string{pathArgument(from)}}, func(source tree, kind sourceKind) error {
		used = true
		return use(source, kind)
	})
	if used || fault.KindOf(err) != fault.NotFound {
		return err
	}
	if g, isGlob := parseGlob(from); isGlob {
		return c.receiveMatches(ctx, g, use)
	}
	return missingSourceError{err}
}

// receivePacked runs a task that packs the path from, and calls use with the tree in its output.
func (c *Client) receivePacked(ctx context.Context, from string, pack task, use func(tree, sourceKind) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	pack.stdout = writer
	ended := make(chan error, 1)
	go func() {
		err := copyError(from, c.runCopyTask(ctx, pack))
		ended <- err
		writer.CloseWithError(err)
	}()
	err := readPacked(ctx, bufio.NewReaderSize(reader, streamBuffer), use)
	select {
	case failure := <-ended:
		if failure != nil {
			return failure // the guest's failure explains ours
		}
		return err
	default:
	}
	cancel()
	_ = reader.Close()
	<-ended
	return err
}

func readPacked(ctx context.Context, from *bufio.Reader, use func(tree, sourceKind) error) error {
	kind, err := from.ReadSlice('\n')
	switch {
	case string(kind) == "folder\n":
		err = use(archiveTree(ctx, from), sourceFolder)
	case string(kind) == "file\n":
		err = use(fileTree(from), sourceFile)
	default:
		return errors.Join(errors.New("the guest sent no archive"), err)
	}
	if err != nil {
		return err
	}
	const maxPadding = 1 << 20
	_, err = io.CopyN(io.Discard, from, maxPadding)
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	return errors.New("the guest sent more than the archive")
}

// fileTree reads a tar stream of one file, whatever name that has there.
func fileTree(from io.Reader) tree {
	return func(visit visitor) error {
		archive := tar.NewReader(from)
		entry, err := archive.Next()
		if err != nil || entry.Typeflag != tar.TypeReg {
			return errors.New("the guest's archive does not hold the file")
		}
		entry.Name = "."
		if err := visit(entry, archive); err != nil {
			return err
		}
		if _, err := archive.Next(); !errors.Is(err, io.EOF) {
			return errors.New("the guest's archive holds more than the one file")
		}
		return nil
	}
}

// Download copies a file, a tree or the matches of a glob to the host. Nothing that the guest sends
// can lead outside the destination, or leave a set-uid file or a device there.
func (c *Client) Download(ctx context.Context, job Copy) (err error) {
	var staged *stage
	err = c.receive(ctx, job.From, func(source tree, kind sourceKind) (err error) {
		to := job.place(job.To, kind == sourceFolder, isHostFolder(job.To))
		if kind == sourceMatches {
			to = placement{job.To, "."}
		}
		destination, err := openDestination(to.folder, c.shared, job.Exact || job.Parents || kind == sourceMatches)
		if errors.Is(err, os.ErrNotExist) {
			return fault.NotFound.Errorf("the folder %q does not exist on the host", path.Clean(to.folder))
		}
		if err != nil {
			return err
		}
		if staged, err = newStage(destination, to); err != nil {
			return err
		}
		staged.makesParents = kind == sourceMatches
		return source.metered(job.Progress, "copying "+job.From, 0)(staged.add)
	})
	if staged == nil {
		return job.allowMissing(ctx, err)
	}
	defer func() { err = errors.Join(err, staged.close()) }()
	if err != nil {
		return err
	}
	if err := staged.commit(); err != nil {
		return fmt.Errorf("cannot put the copy in %s: %w", job.To, err)
	}
	return nil
}

// DownloadFile writes the content of one of the guest's files.
func (c *Client) DownloadFile(ctx context.Context, file string, to io.Writer) error {
	return copyError(file, c.runCopyTask(ctx, task{
		script: `[ -e "$1" ] || exit 83; [ ! -d "$1" ] || exit 84; exec cat "$1"`,
		args:   []string{pathArgument(file)}, stdout: to,
	}))
}

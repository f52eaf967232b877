package guest

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// The exit codes with which our scripts report a problem with a path.
const (
	exitMissing  = 83
	exitIsFolder = 84
	exitReadOnly = 85
)

// unpackScript takes an archive from packTree into the folder $1, which it makes if $2 is set.
// An archive that is cut between two entries looks whole to tar, so it counts only
// with its last entry, which also holds the folders' real modes and times.
//
// The tar of macOS takes an entry ._NAME for the attributes of the next one, unless mac-ext is off.
// Its mv refuses to replace a link with another that leads to the same file, so the old one is removed.
const unpackScript = `
unpack() { tar -xpo --options 'tar:!mac-ext' "$@"; }
[ -z "$2" ] || mkdir -p "$1" || exit
[ -d "$1" ] || exit 83
[ -w "$1" ] || { printf 'this user cannot write in %s\n' "${1%/.}" >&2; exit 85; }
stage=$(mktemp -d "$1/` + stagePrefix + `XXXXXX") || exit
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT PIPE TERM
unpack -b 256 -f - -C "$stage" && [ -f "$stage/folders.tar" ] || exit
merge() {
	for from in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		to=$2/${from##*/}
		{ [ -e "$from" ] || [ -L "$from" ]; } && { [ -e "$to" ] || [ -L "$to" ]; } || continue
		kinds=
		for side in "$from" "$to"; do
			if [ -d "$side" ] && [ ! -L "$side" ]; then kinds=${kinds}d; else kinds=${kinds}f; fi
		done
		case $kinds in
		dd) { [ -w "$to" ] || chmod u+w "$to"; } && (merge "$from" "$to") && rmdir "$from" || exit;;
		ff) [ ! "$from" -ef "$to" ] || rm -f "$to" || exit;;
		df|fd) printf '%s is a folder on one side only; remove it first\n' "$to" >&2; exit 1;;
		esac
	done
	find "$1" -mindepth 1 -maxdepth 1 -exec /bin/sh -c 'exec mv -f "$@" "$0/"' "$2" {} +
}
[ ! -d "$stage/files" ] || merge "$stage/files" "$1" || exit
[ ! -s "$stage/folders.tar" ] || unpack -f "$stage/folders.tar" -C "$1"`

// Upload copies a file or a tree from the host.
func (c *Client) Upload(ctx context.Context, job Copy) error {
	found, err := statSource(ctx, job.From, job.Ignore)
	if err != nil {
		return job.allowMissing(ctx, err)
	}
	toFolder, err := c.IsFolder(ctx, job.To)
	if err != nil {
		return err
	}
	source := hostTree(ctx, job.From, job.Ignore).metered(job.Progress, "copying "+job.From, found.Bytes)
	return c.send(ctx, source, job.place(pathArgument(job.To), found.Folder, toFolder), job.Exact || job.Parents)
}

// IsFolder reports whether a path in the guest is a folder, or a link to one.
func (c *Client) IsFolder(ctx context.Context, name string) (bool, error) {
	err := c.runCopyTask(ctx, task{script: `[ -d "$1" ]`, args: []string{pathArgument(name)}})
	if isTaskError(err) {
		return false, nil
	}
	return err == nil, err
}

// UploadArchive unpacks a tar stream into a folder of the guest, which is made if need be.
// The stream may be compressed with gzip or bzip2.
func (c *Client) UploadArchive(ctx context.Context, archive io.Reader, folder string) error {
	return c.send(ctx, streamTree(ctx, archive), placement{pathArgument(folder), "."}, true)
}

// CheckArchive reads a tar stream to its end, and reports what UploadArchive would refuse in it.
func CheckArchive(ctx context.Context, archive io.Reader) error {
	ctx = event.With(ctx, func(event.Event) {}) // the upload gives the same warnings
	return streamTree(ctx, archive)(func(*tar.Header, io.Reader) error { return context.Cause(ctx) })
}

// streamTree reads a user's tar stream, and fails unless it is whole and macOS can tell its names apart.
func streamTree(ctx context.Context, from io.Reader) tree {
	return func(visit visitor) error {
		stream, err := openTarStream(from)
		if err != nil {
			return err
		}
		names := foldedNames{}
		err = archiveTree(ctx, stream)(func(entry *tar.Header, content io.Reader) error {
			if err := names.add(entry.Name); err != nil {
				return err
			}
			return visit(entry, content)
		})
		if err != nil {
			return err
		}
		return stream.finish()
	}
}

func (c *Client) send(ctx context.Context, source tree, to placement, makeFolder bool) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(packTree(writer, source, to.name)) }()
	args := []string{to.folder, ""}
	if makeFolder {
		args[1] = "make"
	}
	return copyError(to.folder, c.runCopyTask(ctx, task{script: unpackScript, args: args, stdin: reader}))
}

// packTree writes the archive that unpackScript reads.
func packTree(to io.Writer, source tree, top string) error {
	var folderList bytes.Buffer
	batched := bufio.NewWriterSize(to, streamBuffer)
	buffer := make([]byte, streamBuffer)
	archive := tar.NewWriter(batched)
	folders := tar.NewWriter(&folderList)
	err := source(func(entry *tar.Header, content io.Reader) error {
		staged := under(path.Join("files", top), entry)
		if entry.Typeflag == tar.TypeDir {
			staged.Mode = 0o700 // a read-only folder could be neither moved nor cleaned up
			if final := under(top, entry); final.Name != "." {
				if err := folders.WriteHeader(final); err != nil {
					return err
				}
			}
		}
		return writeEntry(archive, staged, content, buffer)
	})
	if err == nil && folderList.Len() > 0 {
		err = folders.Close()
	}
	if err != nil {
		return err
	}
	last := &tar.Header{Typeflag: tar.TypeReg, Name: "folders.tar", Mode: 0o600, Size: int64(folderList.Len())}
	if err := writeEntry(archive, last, &folderList, buffer); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return batched.Flush()
}

// MakeParents makes the missing folders above a file in the guest.
func (c *Client) MakeParents(ctx context.Context, file string) error {
	folder, _ := path.Split(pathArgument(file))
	return copyError(folder, c.runCopyTask(ctx, task{script: `mkdir -p "$1"`, args: []string{cmp.Or(folder, ".")}}))
}

// UploadFile writes a stream of any length to a file in the guest, all or nothing.
func (c *Client) UploadFile(ctx context.Context, content io.Reader, file string, mode fs.FileMode) error {
	folder, name := path.Split(pathArgument(file))
	if name == "" || name == "." || name == ".." {
		return fault.Invalid.Errorf("%q names a folder; give the file's name too", file)
	}
	staged := folder + stagePrefix + rand.Text()
	// A lost connection looks like the end of the stream, so the rename is a step of its own.
	err := c.runCopyTask(ctx, task{
		script: `[ -d "$1" ] || exit 83; [ ! -d "$2" ] || exit 84; umask 077; exec cat >"$3"`,
		args:   []string{folder, folder + name, staged}, stdin: content,
	})
	if err == nil {
		err = c.runCopyTask(ctx, task{
			script: `chmod "$1" "$2" && mv -f "$2" "$3"`,
			args:   []string{strconv.FormatInt(modeBits(mode), 8), staged, folder + name},
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), terminateTimeout)
		defer cancel()
		_ = c.runCopyTask(ctx, task{script: `rm -f "$1"`, args: []string{staged}}) // the first failure is the one to report
	}
	return copyError(file, err)
}

// copyError explains the failure of a script that works on name, a path in the guest.
func copyError(name string, err error) error {
	failure, ok := errors.AsType[*taskError](err)
	switch {
	case !ok:
		return err
	case failure.code == exitMissing:
		return fault.NotFound.Errorf("%q does not exist in the guest", path.Clean(name))
	case failure.code == exitIsFolder:
		return fault.Invalid.Errorf("%q in the guest is a folder; copy it as an archive", path.Clean(name))
	case failure.code == exitReadOnly:
		const sudoField vocab.Field = "sudo"
		return vocab.Errorf("the copy failed in the guest: %w; copy to the home folder, or as root with %s", err, vocab.Copy.With(sudoField, ""))
	}
	return fmt.Errorf("the copy failed in the guest: %w", err)
}

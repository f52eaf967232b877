package guest

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"cocoon-macos/internal/progress"
)

// ErrReadOnly marks a copy to a folder in which its user cannot write.
var ErrReadOnly = errors.New("cannot write there")

// Visitor is given each entry of a tree. It can read the content only during the call.
type Visitor = func(entry *tar.Header, content io.Reader) error

// Entries is a copy to the guest of files that the caller chooses and names.
type Entries struct {
	// Walk yields the entries, with clean names that are relative to Folder.
	Walk   func(Visitor) error
	Folder string // is made if need be

	Progress progress.Func
	Bytes    int64 // of all the content
}

// UploadEntries copies entries into a folder of the guest.
func (c *Client) UploadEntries(ctx context.Context, entries Entries) error {
	source := tree(func(visit visitor) error { return entries.Walk(visit) }).metered(entries.Progress, "copying to "+entries.Folder, entries.Bytes)
	if err := c.MakeFolder(ctx, entries.Folder); err != nil {
		return err
	}
	return markReadOnly(c.send(ctx, source, placement{pathArgument(entries.Folder), "."}, false))
}

// MakeFolder makes a folder in the guest, with its parents, unless it exists.
func (c *Client) MakeFolder(ctx context.Context, folder string) error {
	const script = `
[ ! -d "$1" ] || exit 0
there=$1
until [ -e "$there" ]; do there=$(dirname "$there"); done
[ ! -d "$there" ] || [ -w "$there" ] || exit 85
exec mkdir -p "$1"`
	return markReadOnly(copyError(folder, c.runCopyTask(ctx, task{script: script, args: []string{pathArgument(folder)}})))
}

func markReadOnly(err error) error {
	if failure, ok := errors.AsType[*taskError](err); ok && failure.code == exitReadOnly {
		return ErrReadOnly
	}
	return err
}

// CheckNames refuses the relative names of one copy if macOS could not tell two of them apart.
func CheckNames(names []string) error {
	folded := foldedNames{}
	for _, name := range names {
		if err := folded.add(name); err != nil {
			return err
		}
	}
	return nil
}

// ReadArchive visits each entry of a user's tar stream. It refuses what UploadArchive would.
func ReadArchive(ctx context.Context, archive io.Reader, visit Visitor) error {
	return streamTree(ctx, archive)(visit)
}

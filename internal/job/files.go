package job

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
)

// Files are what a job copies in before its command, and out after it.
type Files struct {
	In, Out []guest.Copy

	// Archives and OutArchive are for a caller who has no files on this host.
	Archives []Archive
	// OutArchive, if set, is written all of Out as one tar stream. Their destinations are then paths in it.
	OutArchive io.Writer
}

// Archive is a tar stream to unpack into a folder of the guest.
type Archive struct {
	Content io.Reader
	Folder  string
}

// check finds what would fail a copy, before a VM is made for it.
func (f Files) check(ctx context.Context) error {
	for _, files := range f.In {
		if err := files.CheckUpload(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f Files) copyIn(ctx context.Context, client *guest.Client) error {
	for _, archive := range f.Archives {
		if err := client.UploadArchive(ctx, archive.Content, archive.Folder); err != nil {
			return fmt.Errorf("cannot copy in %s: %w", archive.Folder, err)
		}
	}
	for _, files := range f.In {
		if err := client.Upload(ctx, exactCopy(ctx, files)); err != nil {
			return fmt.Errorf("cannot copy in %s: %w", files.From, err)
		}
	}
	return nil
}

// exactCopy returns a copy whose destination is the path given, and that reports its progress.
func exactCopy(ctx context.Context, files guest.Copy) guest.Copy {
	files.Exact = true
	files.Progress = event.Reporter(ctx)
	return files
}

func (f Files) copyOut(ctx context.Context, s *store.Store, name string) (failures []error) {
	if f.OutArchive == nil {
		return f.eachOut(ctx, s, name, func(client *guest.Client, files guest.Copy) error { return client.Download(ctx, files) })
	}
	archive := guest.NewArchiveWriter(f.OutArchive)
	failures = f.eachOut(ctx, s, name, func(client *guest.Client, files guest.Copy) error { return client.DownloadInto(ctx, files, archive) })
	if ctx.Err() != nil {
		return failures
	}
	if err := archive.Close(); err != nil {
		failures = append(failures, err)
	}
	return failures
}

// eachOut calls download for each copy out, even after one has failed.
func (f Files) eachOut(ctx context.Context, s *store.Store, name string, download func(*guest.Client, guest.Copy) error) (failures []error) {
	// Inner destinations go first, or they could lead through a link that an outer copy brought.
	depth := func(files guest.Copy) int {
		absolute, _ := filepath.Abs(files.To) // without a current folder, the copy says so
		return len(absolute)
	}
	innerFirst := func(a, b guest.Copy) int { return cmp.Compare(depth(b), depth(a)) }
	for _, files := range slices.SortedStableFunc(slices.Values(f.Out), innerFirst) {
		// Each has a login of its own, since the command may have broken the last one.
		err := access.WithGuest(ctx, s, name, guest.Login{}, func(client *guest.Client) error { return download(client, exactCopy(ctx, files)) })
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot copy out %s: %w", files.From, err))
		}
	}
	return failures
}

package job

import (
	"cmp"
	"context"
	"fmt"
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
}

// check finds what would fail a copy, before a VM is made for it.
func (f Files) check(ctx context.Context) error {
	for _, files := range f.In {
		if _, err := guest.StatSource(ctx, files.From); err != nil {
			return err
		}
	}
	return nil
}

func (f Files) copyIn(ctx context.Context, client *guest.Client) error {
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
	// Inner destinations go first, or they could lead through a link that an outer copy brought.
	depth := func(files guest.Copy) int {
		absolute, _ := filepath.Abs(files.To) // without a current folder, the copy says so
		return len(absolute)
	}
	innerFirst := func(a, b guest.Copy) int { return cmp.Compare(depth(b), depth(a)) }
	for _, files := range slices.SortedStableFunc(slices.Values(f.Out), innerFirst) {
		// Each has a login of its own, since the command may have broken the last one.
		err := access.WithGuest(ctx, s, name, guest.Login{}, func(client *guest.Client) error { return client.Download(ctx, exactCopy(ctx, files)) })
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot copy out %s: %w", files.From, err))
		}
	}
	return failures
}

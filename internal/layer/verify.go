package layer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/vocab"
)

var errEmpty = errors.New("it is empty")

// errWrongDigest is how an image's layer fails its check.
var errWrongDigest = errors.New("its content no longer matches its digest")

// Verify checks a file that is not being written. It needs no room, and no right to write. An image's layer has
// a digest and saved RAM has checksums, but in a VM's layer the guest's data can be wrong without a trace.
func (s *Store) Verify(ctx context.Context, name Name, report progress.Func) error {
	err := s.verify(ctx, name, report)
	if errors.Is(err, errWrongDigest) {
		return vocab.Errorf("%w; %s fetches it again", err, vocab.PullImage.Forced())
	}
	return err
}

func (s *Store) verify(ctx context.Context, name Name, report progress.Func) error {
	file, length, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	switch {
	case length == 0:
		return errEmpty
	case name.IsImage():
		label := "checking " + name.Digest().String()[:19]
		found, err := hash(ctx, s.Path(name), func(done int64) { report.Report(label, done, length) })
		if err == nil && found != name.Digest() {
			return errWrongDigest
		}
		return err
	case !name.IsDisk():
		return s.checkSaved(ctx, name, true)
	}
	if _, err := s.checkLength(name, length); err != nil {
		return err
	}
	return checkTables(file, length)
}

// checkMergeable verifies layers that are to be copied into another, where their damage would leave no trace.
func (s *Store) checkMergeable(ctx context.Context, layers Stack) error {
	for _, name := range layers {
		if err := s.CheckContent(ctx, name, event.Reporter(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// CheckContent is Verify for a verb that will not go on with a damaged layer.
func (s *Store) CheckContent(ctx context.Context, name Name, report progress.Func) error {
	err := s.verify(ctx, name, report)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return damaged(name, err)
	}
	return nil
}

// CheckLinks reports a layer whose header names no layer beneath it in the stack.
// It may skip some after a compaction was cut short. Unreadable layers are left to Verify.
func (s *Store) CheckLinks(stack Stack) error {
	for i, name := range stack {
		header, err := Inspect(s.Path(name))
		if err == nil && (i > 0 || header.Backing != "") && !slices.Contains(stack[:i], Name(header.Backing)) {
			return fmt.Errorf("layer %s names %q as its parent, which is not beneath it", name, header.Backing)
		}
	}
	return nil
}

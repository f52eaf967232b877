package image

import (
	"context"
	"errors"
	"io/fs"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
)

// ErrReplaced marks the refusal to act on a name that another image has taken.
var ErrReplaced = errors.New("now names another image")

// RemoveIfSame is Remove that fails with ErrReplaced unless the name's image has this id. It looks while it holds the name's lock.
func (s *Store) RemoveIfSame(ctx context.Context, ref string, id digest.Digest) error {
	k, err := s.keyToRemove(ref)
	if fault.KindOf(err) == fault.NotFound {
		return nil
	}
	if err != nil {
		return err
	}
	return s.change(ctx, k, func(path string) error {
		img, err := k.read(s.dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case img.Digest() != id:
			return fault.Conflict.Errorf("%q %w, so nothing was removed", img.Name, ErrReplaced)
		}
		return state.Remove(path)
	})
}

package image

import (
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/registry"
)

// NoteIfMissing says so if Remove would find nothing under ref. Of a name that looks pasted wrongly, Remove itself warns.
func (s *Store) NoteIfMissing(ctx context.Context, ref string) {
	if _, err := s.keyToRemove(ref); fault.KindOf(err) == fault.NotFound && registry.Hint(ref) == "" {
		event.Noticef(ctx, "nothing was removed: %v", err)
	}
}

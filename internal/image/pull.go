package image

import (
	"context"

	"cocoon-macos/internal/layer"
)

func (s *Store) pull(_ context.Context, w *layer.Work, source string, _ PullOptions) (Image, error) {
	return s.hold(w, source)
}

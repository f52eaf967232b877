package registry

import (
	"context"
	"slices"

	"cocoon-macos/internal/fault"
)

// Limits on a list of tags, which a registry could otherwise send for ever.
const (
	maxTags     = 100_000
	maxTagPages = 10_000
)

// Tags returns the repository's tags, sorted.
func (r *Repository) Tags(ctx context.Context) ([]string, error) {
	var tags []string
	err := r.readPublicly(ctx, func() error {
		tags = []string{}
		pages := 0
		return r.remote.Tags(ctx, "", func(page []string) error {
			tags = append(tags, page...)
			pages++
			if len(tags) > maxTags || pages > maxTagPages {
				return fault.Invalid.Errorf("its list has over %d tags or %d pages", maxTags, maxTagPages)
			}
			return nil
		})
	})
	slices.Sort(tags)
	return slices.Compact(tags), err
}

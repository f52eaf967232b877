package image

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// checkPresent reports a layer of the image that is missing. The name may be what is damaged,
// and the real layer then looks like garbage.
func (s *Store) checkPresent(img Image) error {
	for _, name := range s.downloads.WithoutPartial(img.Downloads, img.Layers) {
		if _, err := os.Stat(s.layers.Path(name)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// Without a lock, the layer may have gone with a change to the record.
		if now, err := keyOf(img.Name).read(s.dir); err != nil || !slices.Equal(now.Layers, img.Layers) {
			return nil
		}
		return fault.Conflict.Errorf("the image %q is broken (its record names layers/%s, which is missing); repair its record, pull or import it again, or remove it with %s",
			img.Name, name, vocab.RemoveImage.On(keyOf(img.Name).removalName()))
	}
	return nil
}

// CheckComplete fails if the record of any image names a missing layer.
func (s *Store) CheckComplete() error {
	images, _, err := readAll(s.dir) // Roots reports a record that cannot be read
	for _, img := range images {
		if err == nil {
			err = s.checkPresent(img)
		}
	}
	return err
}

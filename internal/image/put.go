package image

import (
	"context"
	"reflect"
	"slices"
	"time"

	"cocoon-macos/internal/layer"
)

// PutOptions adjusts a Put. The zero value is the usual one.
type PutOptions struct {
	Config    *Config // Put fills in what it says of the disk
	NoClobber bool    // fail with ErrNameTaken rather than take the name from another image
}

// Put names a stack of image layers, and frees the files that the name had before.
// The caller keeps the layers, and the files that the config names.
func (s *Store) Put(ctx context.Context, name string, layers layer.Stack, opts PutOptions) (Image, error) {
	ref, err := newName(name)
	if err != nil {
		return Image{}, err
	}
	img, err := s.describe(layers)
	if err != nil {
		return Image{}, err
	}
	img.Name = ref.String()
	if opts.Config != nil {
		if img, err = s.configure(img, *opts.Config); err != nil {
			return Image{}, err
		}
	}
	if opts.NoClobber {
		return img, s.writeIfFree(ctx, img)
	}
	return img, s.write(ctx, img)
}

// configure gives an image a config. If its name has the same one but for the times, it keeps that.
// So a commit or a build that changes nothing gives the same id again.
func (s *Store) configure(img Image, config Config) (Image, error) {
	config.Disk = img.Layers.Top().Digest()
	config.DiskSize = img.VirtualSize
	data, err := config.encode()
	if err != nil {
		return Image{}, err
	}
	if img, err = img.withConfig(data); err != nil {
		return Image{}, err
	}
	old, err := keyOf(img.Name).read(s.dir)
	if err == nil && old.Config != nil && reflect.DeepEqual(old.Config.timeless(), img.Config.timeless()) {
		return old, nil
	}
	return img, nil
}

func (c Config) timeless() Config {
	c.Built = time.Time{}
	c.History = slices.Clone(c.History)
	for i := range c.History {
		c.History[i].At = time.Time{}
	}
	return c
}

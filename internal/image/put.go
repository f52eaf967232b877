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
	Config    *Config     // Put fills in what it says of the disk
	BootReads layer.Reads // what a boot reads of the disk, for the index that comes with a Config
	NoClobber bool        // fail with ErrNameTaken rather than take the name from another image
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
		if img, err = s.configure(ctx, img, *opts.Config, opts.BootReads); err != nil {
			return Image{}, err
		}
	}
	if opts.NoClobber {
		return img, s.writeIfFree(ctx, img)
	}
	return img, s.write(ctx, img)
}

// configure gives an image a config and an index. If its name has the same one but for the times and the boot's reads,
// it keeps that. So a commit or a build that changes nothing gives the same id again.
func (s *Store) configure(ctx context.Context, img Image, config Config, boot layer.Reads) (Image, error) {
	config.Disk = img.Layers.Top().Digest()
	config.DiskSize = img.VirtualSize
	config.History = config.History[max(0, len(config.History)-MaxHistory):]
	img, err := s.withIndex(ctx, img, config, boot)
	if err != nil {
		return Image{}, err
	}
	old, err := keyOf(img.Name).read(s.dir)
	if err != nil || !old.HasIndex() || !reflect.DeepEqual(old.Config.timeless(), img.Config.timeless()) {
		return img, nil
	}
	if old.indexedJSON, err = s.wholeConfig(old); err != nil { // the new one mends that
		return img, nil
	}
	return old, nil
}

func (c Config) timeless() Config {
	c.Built = time.Time{}
	c.History = slices.Clone(c.History)
	for i := range c.History {
		c.History[i].At = time.Time{}
	}
	return c
}

package image

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/registry"
)

// PullRAM fetches what the store lacks of a stored image's RAM, and has w keep all of it.
// It asks for the manifest that the image was pulled as, wherever its tag has moved since.
func (s *Store) PullRAM(ctx context.Context, w *layer.Work, img Image, opts PullOptions) error {
	p := &puller{Store: s, opts: opts, name: img.Name}
	return p.completeRAM(ctx, w, img)
}

func (p *puller) completeRAM(ctx context.Context, w *layer.Work, img Image) error {
	if err := w.Keep(img.WarmFiles()...); err != nil {
		return err
	}
	if p.hasRAM(img) {
		return nil
	}
	ref, err := registry.ParseReference(img.Name)
	if err != nil || ref.Host == "" || img.Source == "" {
		return fault.NotFound.Errorf("the RAM of %s is not stored; pull the image by the name that it has in its registry", img.Name)
	}
	ref.Digest = img.Source
	p.asked = true
	err = p.withManifest(ctx, ref, func(repo *registry.Repository, manifest registry.Manifest) error {
		return p.fetchRAM(ctx, repo, manifest, img)
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot pull the RAM of %s: %w", img.Name, err)
	}
	return err
}

// fetchRAM downloads those files of an image's RAM that the store lacks. The caller keeps them.
func (p *puller) fetchRAM(ctx context.Context, repo *registry.Repository, manifest registry.Manifest, img Image) error {
	for _, file := range img.Warm().files() {
		i := slices.IndexFunc(manifest.Warm, func(l registry.Layer) bool { return l.Digest == file.Digest && l.Size() == file.Size })
		if i < 0 {
			return fault.Invalid.Errorf("its manifest lacks the %s that its config names", file.what)
		}
		var err error
		if file.name.IsDisk() {
			err = p.fetchLayer(ctx, repo, manifest.Warm[i], "", "")
		} else {
			err = p.fetchBlob(ctx, repo, manifest.Warm[i], file.what)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fetchBlob is fetchLayer for a file that is no disk.
func (p *puller) fetchBlob(ctx context.Context, repo *registry.Repository, l registry.Layer, what string) error {
	have := func() bool { return p.intact(ctx, layer.BlobName(l.Digest)) }
	result, err := repo.FetchBlob(ctx, p.dir, l, p.transfer("pulling the "+what, have))
	if errors.Is(err, download.ErrNotNeeded) {
		return nil
	}
	if err != nil {
		return err
	}
	defer result.Close()
	p.transferred = true
	return p.outlivingPull(ctx, func(w *layer.Work) error {
		_, err := w.AddBlob(result.Path, l.Digest)
		return err
	})
}

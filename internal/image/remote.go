package image

import (
	"context"
	"fmt"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/registry"
)

// RemoteOptions say how to ask a registry. The zero value is the usual one.
type RemoteOptions struct {
	PlainHTTP   bool
	Credentials registry.Credentials // nil for Docker's config file and helpers
}

// InspectRemote describes the image that a reference names in its registry. It downloads no layer, and stores nothing.
func InspectRemote(ctx context.Context, text string, opts RemoteOptions) (view View, err error) {
	err = opts.withRepository(ctx, "inspect", text, func(ref registry.Reference, repo *registry.Repository) error {
		manifest, err := repo.Resolve(ctx)
		if err != nil {
			return err
		}
		img, err := remoteImage(ctx, repo, manifest)
		img.Name = ref.String()
		view = img.view()
		return err
	})
	return view, err
}

// ListTags returns the tags of a repository. A tag or a digest after its name is ignored.
func ListTags(ctx context.Context, text string, opts RemoteOptions) (tags []string, err error) {
	err = opts.withRepository(ctx, "list the tags of", text, func(_ registry.Reference, repo *registry.Repository) (err error) {
		tags, err = repo.Tags(ctx)
		return err
	})
	return tags, err
}

// withRepository calls ask with a reference's repository open. A failure says that it could not do what to it.
func (o RemoteOptions) withRepository(ctx context.Context, what, text string, ask func(registry.Reference, *registry.Repository) error) error {
	ref, err := registry.ParseReference(text)
	if err != nil {
		return err
	}
	if ref.Host == "" {
		return fmt.Errorf("cannot %s %s: %w", what, text, errNoRegistry(ref))
	}
	repo, err := registry.Open(ctx, ref, registry.Options{PlainHTTP: o.PlainHTTP, Credentials: o.Credentials})
	if err == nil {
		defer repo.Close()
		err = ask(ref, repo)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot %s %s: %w", what, text, err)
	}
	return err
}

// remoteImage returns the nameless image that a manifest and its config describe.
func remoteImage(ctx context.Context, repo *registry.Repository, manifest registry.Manifest) (Image, error) {
	img := Image{Source: manifest.Digest}
	for _, l := range manifest.Layers {
		img.Layers = img.Layers.With(layer.ImageName(l.Digest))
		img.Size += l.Size()
	}
	config, err := repo.FetchConfig(ctx, manifest)
	if err != nil {
		return Image{}, err
	}
	if img, err = img.withConfig(config); err != nil {
		return Image{}, err
	}
	for i, entry := range img.index {
		if length := manifest.Layers[i].Size(); entry.Size != length {
			return Image{}, fault.Invalid.Errorf("its index gives the layer %s %d bytes, and its manifest %d", entry.Layer, entry.Size, length)
		}
	}
	if img.Config != nil {
		img.VirtualSize = img.Config.DiskSize
		img.Created = img.Config.Built
	}
	return img, nil
}

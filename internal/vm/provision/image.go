package provision

import (
	"cmp"
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

func (r Request) resolveOptions(ctx context.Context) image.ResolveOptions {
	pull := image.PullOptions{Lazy: r.Lazy, Progress: event.Reporter(ctx)}
	return image.ResolveOptions{AllowFiles: r.ImageMayBeFile, Policy: r.Pull, RAMFirst: r.Lazy && r.Warm, Pull: pull}
}

// useImage gives the draft its image's disk, and its image's defaults for the settings that the request leaves out.
func useImage(ctx context.Context, s *store.Store, work *layer.Work, d *draft) error {
	request := d.request
	source, err := resolveImage(ctx, s, work, request)
	if err != nil {
		return err
	}
	d.Image = cmp.Or(source.Name, request.Image)
	d.ImageDigest = source.Digest().String()
	d.Downloads = s.Downloads.Partial(source.Downloads)
	d.Disks[store.SystemIndex].Layers = source.Layers
	d.Disks[store.SystemIndex].Size = source.VirtualSize
	if source.Config != nil {
		d.history = source.Config.History
	}
	if request.Warm {
		return useWarmImage(ctx, s, work, d, source)
	}
	return useColdImage(ctx, d, source)
}

func resolveImage(ctx context.Context, s *store.Store, work *layer.Work, request Request) (image.Image, error) {
	if request.Resolved != nil {
		return *request.Resolved, nil
	}
	return s.Images.Resolve(ctx, work, request.Image, request.resolveOptions(ctx))
}

func useColdImage(ctx context.Context, d *draft, source image.Image) error {
	if source.Config == nil {
		return nil
	}
	defaults, err := defaultsOf(source, d.spec.HasLoader())
	if err != nil {
		return err
	}
	if err := d.setSpec(defaults, d.request.Settings); err != nil {
		return err
	}
	identity := source.Config.Identity
	switch {
	case identity == nil || identity.Model != d.spec.Resources.Model:
	case d.Net.Mode != network.User:
		event.Noticef(ctx, "vm %q gets an identity of its own, and not its image's, since no two VMs on one network can share a MAC", d.Name)
	default:
		d.Hardware.Identity = *identity
		d.hasIdentity = true
	}
	return nil
}

func defaultsOf(source image.Image, hasLoader bool) (spec.Spec, error) {
	defaults, err := spec.FromImage(source.Config, hasLoader)
	if err != nil {
		return spec.Spec{}, fault.Invalid.Errorf("the config of the image %s cannot be used: %v", source.Name, err)
	}
	return defaults, nil
}

// setSpec replaces the draft's settings. It keeps what has been checked and made of them already.
func (d *draft) setSpec(defaults spec.Spec, settings spec.Change) error {
	merged, err := settings.Apply(defaults)
	if err != nil {
		return err
	}
	merged.Net = d.Net
	merged.Hardware.Loader = d.Hardware.Loader
	d.spec = merged
	d.Config = merged.Config
	return nil
}

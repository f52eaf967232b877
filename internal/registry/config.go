package registry

import (
	"bytes"
	"context"
	"fmt"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

// MaxConfig is the size of the largest config of an image.
const MaxConfig = 4 * size.MiB

const configType = "application/vnd.cocoon.macos.config.v1+json"

// config returns the manifest's config if that is ours, and else the zero Blob.
func (d document) config() (Blob, error) {
	if d.Config.MediaType != configType {
		return Blob{}, nil
	}
	if d.Config.Size <= 0 || d.Config.Size > MaxConfig {
		return Blob{}, fault.Invalid.Errorf("its config has %d bytes, and the limit is %s", d.Config.Size, size.Format(MaxConfig))
	}
	return Blob{d.Config.Digest, d.Config.Size}, checkDigest(d.Config.Digest)
}

// FetchConfig returns an image's config, checked against its digest, or nil if it has none.
func (r *Repository) FetchConfig(ctx context.Context, manifest Manifest) (data []byte, err error) {
	if manifest.Config == (Blob{}) {
		return nil, nil
	}
	err = r.retry(ctx, func() (err error) {
		data, err = content.FetchAll(ctx, r.remote.Blobs(), manifest.Config.descriptor())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("its config cannot be read: %w", err)
	}
	return data, nil
}

// configDescriptor describes a config, with its data. For nil it is the empty one of the OCI specification.
func configDescriptor(config []byte) v1.Descriptor {
	if config == nil {
		return v1.DescriptorEmptyJSON
	}
	descriptor := content.NewDescriptorFromBytes(configType, config)
	descriptor.Data = config
	return descriptor
}

func (r *Repository) pushConfig(ctx context.Context, config v1.Descriptor) error {
	return r.retry(ctx, func() error { return markRetryable(r.remote.Blobs().Push(ctx, config, bytes.NewReader(config.Data))) })
}

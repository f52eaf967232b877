package registry

import (
	"bytes"
	"context"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/content"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
)

// How a layer is cut. The rule depends on nothing but its size, so that every host cuts alike.
const (
	maxPart       = 512 * size.MiB
	minPart       = 4 * size.MiB
	partsPerLayer = 16
)

// largeBlob is the size above which a flat push warns. It takes ghcr.io's limit of 10 minutes at 57 Mbit/s.
const largeBlob = 4 * size.GiB

func partSize(length int64) int64 {
	return min(maxPart, max(minPart, (length+partsPerLayer-1)/partsPerLayer))
}

// File is a layer on this host.
type File struct {
	Path   string
	Digest digest.Digest
	// Parts are the digests of its parts. Push fills them in. If they are given, it need not hash the file.
	Parts []digest.Digest
	// From lists other repositories of the registry that may have it.
	From []string
}

// PushOptions adjusts a push.
type PushOptions struct {
	Connections int // 0 for download.DefaultConnections
	Progress    progress.Func
}

// Content is an image on this host.
type Content struct {
	Layers []File // bottom first
	Warm   []File // the files of its RAM
	Config []byte // nil if it has none
}

// Push stores an image, and returns the manifest's digest.
// The tag moves only when everything else is there.
func (r *Repository) Push(ctx context.Context, image Content, opts PushOptions) (digest.Digest, error) {
	connections, err := download.CheckConnections(opts.Connections)
	if err != nil {
		return "", err
	}
	throttle := newThrottle(connections, r.slowUpload)
	pushAll := func(files []File) (layers []Layer, err error) {
		for i := range files {
			pushed, err := r.pushLayer(ctx, &files[i], connections, throttle, opts.Progress)
			if err != nil {
				return nil, err
			}
			layers = append(layers, pushed)
		}
		return layers, nil
	}
	layers, err := pushAll(image.Layers)
	if err != nil {
		return "", err
	}
	warm, err := pushAll(image.Warm)
	if err != nil {
		return "", err
	}
	config := configDescriptor(image.Config)
	manifest, err := encodeLayered(config, layers, warm)
	if err != nil {
		return "", err
	}
	return r.publish(ctx, config, manifest)
}

// PushFlat stores one self-contained qcow2 as a single blob, and returns the manifest's digest.
func (r *Repository) PushFlat(ctx context.Context, file File, report progress.Func) (digest.Digest, error) {
	up, err := r.openUpload(file, newThrottle(1, r.slowUpload), report)
	if err != nil {
		return "", err
	}
	defer up.data.Close()
	if up.whole.Size > largeBlob {
		event.Warnf(ctx, "the disk goes up as one blob of %s, which starts again after any failure; ghcr.io allows a blob "+
			"10 GB and 10 minutes. A layered image goes up in small parts", size.Format(up.whole.Size))
	}
	if err := up.send(ctx, up.whole, 0); err != nil {
		return "", err
	}
	manifest, err := encodeFlat(up.whole)
	if err != nil {
		return "", err
	}
	return r.publish(ctx, configDescriptor(nil), manifest)
}

// CheckPush fails if the registry would not take an upload, before slow work is spent on one.
func (r *Repository) CheckPush(ctx context.Context) error {
	return r.pushConfig(ctx, configDescriptor(nil))
}

func (r *Repository) publish(ctx context.Context, config v1.Descriptor, manifest []byte) (digest.Digest, error) {
	hasConfig, err := r.has(ctx, Blob{Digest: config.Digest})
	if err != nil {
		return "", err
	}
	if !hasConfig {
		if err := r.pushConfig(ctx, config); err != nil {
			return "", err
		}
	}
	desc := content.NewDescriptorFromBytes(v1.MediaTypeImageManifest, manifest)
	return desc.Digest, r.retry(ctx, func() error { return r.remote.PushReference(ctx, desc, bytes.NewReader(manifest), r.ref.Tag) })
}

func (r *Repository) pushLayer(ctx context.Context, file *File, connections int, throttle *throttle, report progress.Func) (Layer, error) {
	up, err := r.openUpload(*file, throttle, report)
	if err != nil {
		return Layer{}, err
	}
	defer up.data.Close()
	length := up.whole.Size
	step := partSize(up.whole.Size)
	parts := make([]Blob, (length+step-1)/step)
	// A base that was published flat is there as one blob, and need not be sent again in parts.
	if len(parts) > 1 {
		if there, err := up.reuse(ctx, up.whole); err != nil || there {
			return Layer{Digest: file.Digest, Parts: []Blob{up.whole}}, err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	digests := file.Parts
	known := len(file.Parts) == len(parts)
	if !known {
		digests = make([]digest.Digest, len(parts))
		group.Go(func() error { return checkFile(groupCtx, *file) })
	}
	slots := make(chan struct{}, connections)
	for i := 0; i < len(parts) && groupCtx.Err() == nil; i++ {
		offset := int64(i) * step
		parts[i].Size = min(step, length-offset)
		// Hashing one part ahead of the uploads lets the first start at once and the rest without a pause.
		if !known {
			if digests[i], err = hashSection(groupCtx, up.data, offset, parts[i].Size); err != nil {
				group.Go(func() error { return err })
				break
			}
		}
		parts[i].Digest = digests[i]
		slots <- struct{}{}
		group.Go(func() error {
			defer func() { <-slots }()
			return up.send(groupCtx, parts[i], offset)
		})
	}
	if err := group.Wait(); err != nil {
		return Layer{}, err
	}
	if err := context.Cause(ctx); err != nil { // the loop may have ended early, with no upload failing
		return Layer{}, err
	}
	file.Parts = digests
	return Layer{Digest: file.Digest, Parts: parts}, nil
}

// checkFile keeps a layer that was damaged on this host from being published.
func checkFile(ctx context.Context, file File) error {
	got, err := layer.Hash(ctx, file.Path)
	if err == nil && got != file.Digest {
		err = errDamaged(file.Digest)
	}
	return err
}

func errDamaged(d digest.Digest) error {
	return vocab.Errorf("the layer %s is damaged on this host; pull it again with %s, or import it again", d, vocab.Force)
}

func hashSection(ctx context.Context, data *os.File, offset, length int64) (digest.Digest, error) {
	digester := digest.SHA256.Digester()
	buffer := make([]byte, 256<<10)
	for end := offset + length; offset < end && ctx.Err() == nil; offset += minPart {
		if _, err := io.CopyBuffer(digester.Hash(), io.NewSectionReader(data, offset, min(minPart, end-offset)), buffer); err != nil {
			return "", err
		}
	}
	return digester.Digest(), context.Cause(ctx)
}

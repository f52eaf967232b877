package image

import (
	"context"
	"errors"
	"strings"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
)

// fromURL tries even an address that looks like a reference, since a file may have a colon in its name.
func (p *puller) fromURL(ctx context.Context, w *layer.Work, address string, stored Image) (Image, error) {
	img, err := p.fetchURL(ctx, w, address, stored)
	if err != nil && ctx.Err() == nil {
		err = withHint(err, address)
	}
	return img, err
}

func (p *puller) fetchURL(ctx context.Context, w *layer.Work, address string, stored Image) (Image, error) {
	if !strings.Contains(address, "?") && strings.Contains(p.name, "#"+queryMark) {
		return Image{}, fault.Invalid.Errorf("the name %s leaves out the query of its URL; give the whole URL", p.name)
	}
	var here Image
	opts := p.transfer("", func() bool {
		here = p.alreadyStored(ctx, w, stored)
		return len(here.Layers) > 0
	})
	opts.Digest = p.want
	result, err := download.File(ctx, p.dir, address, opts)
	switch {
	case errors.Is(err, download.ErrNotNeeded):
		return p.put(ctx, p.name, here.Layers, here.Source)
	case err != nil:
		return Image{}, err
	}
	return p.storeDownload(ctx, w, result, result.Digest)
}

// storeDownload makes the pull's image of a downloaded disk, and closes the result.
func (p *puller) storeDownload(ctx context.Context, w *layer.Work, result *download.Result, source digest.Digest) (Image, error) {
	defer result.Close()
	p.transferred = true
	name, err := p.layerFromDownload(ctx, w, result)
	if err != nil {
		if fault.KindOf(err) != fault.Invalid {
			result.CloseForRetry()
		}
		return Image{}, err
	}
	return p.put(ctx, p.name, layer.Stack{name}, source)
}

// alreadyStored returns the URL's content, kept by w, if it need not be downloaded: another pull has
// stored it since before was read, or the store has a layer with its checksum. Otherwise the Image is empty.
func (p *puller) alreadyStored(ctx context.Context, w *layer.Work, before Image) Image {
	if now, err := p.Get(p.name); err == nil && !now.Created.Equal(before.Created) {
		if img, err := p.getAndKeep(w, p.name); err == nil && p.accepts(img) {
			return img
		}
	}
	if p.want != "" {
		name := layer.ImageName(p.want)
		if p.keepIfStored(w, name) && p.intact(ctx, name) && standsAlone(p.layers.Path(name)) {
			return Image{Layers: layer.Stack{name}, Source: p.want}
		}
	}
	return Image{}
}

func standsAlone(path string) bool {
	_, err := layer.Check(path, "")
	return err == nil
}

// layerFromDownload makes a layer of a downloaded file: by a rename if it is a qcow2, else as Import does.
func (p *puller) layerFromDownload(ctx context.Context, w *layer.Work, result *download.Result) (layer.Name, error) {
	disk, err := openDisk(result.Path, p.name, false)
	if err != nil {
		return "", err
	}
	defer disk.Close()
	if disk.format == qcow2 {
		return w.AddImageLayer(result.Path, result.Digest, "")
	}
	return makeLayer(ctx, w, disk, stepProgress{"converting to qcow2", disk.size, p.opts.Progress})
}

package image

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// LazyField is the option that lets a guest start before its image has been downloaded.
const LazyField vocab.Field = "lazy"

// minLazyLayer is the size below which a layer is pulled whole, since that is as quick as starting a fetcher.
const minLazyLayer = 4 * size.MiB

// lazyLayer is a layer of a manifest that a fetcher could download.
type lazyLayer struct {
	lazy.Layer
	remote registry.Layer
	boot   []download.Run
}

// lazyLayerAt returns one of an image's layers, unless it has no index or is too small to need one.
func lazyLayerAt(img Image, manifest registry.Manifest, i int) (lazyLayer, bool) {
	if !img.HasIndex() || manifest.Layers[i].Size() < minLazyLayer {
		return lazyLayer{}, false
	}
	l := lazy.Layer{Name: img.Layers[i], Parent: img.Layers[:i].Top(), Index: img.index[i].Index}
	return lazyLayer{l, manifest.Layers[i], img.index[i].Boot}, true
}

// fetchLayers downloads the image's layers, but for those that it returns, which can wait for a fetcher.
func (p *puller) fetchLayers(ctx context.Context, repo *registry.Repository, manifest registry.Manifest, img Image) (left []lazyLayer, err error) {
	if p.opts.Lazy && !img.HasIndex() && slices.ContainsFunc(img.Layers, func(name layer.Name) bool { return !p.layers.Has(name) }) {
		event.Stallf(ctx, "%s has no index, so it is pulled first in spite of %s; a push with %s gives it one", p.name, LazyField, IndexField)
	}
	for i, remote := range manifest.Layers {
		l, hasIndex := lazyLayerAt(img, manifest, i)
		switch {
		case !hasIndex || p.layers.Has(l.Name):
			err = p.fetchLayer(ctx, repo, remote, img.Layers[:i].Top(), "")
		case p.opts.Lazy:
			left = append(left, l)
		default:
			err = p.fetchShared(ctx, repo, l)
		}
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}

var errFetcherWanted = errors.New("a guest needs the layer from a fetcher")

// fetchShared is fetchLayer for a layer that guests may use meanwhile. Once one does, a fetcher goes on with the download.
func (p *puller) fetchShared(ctx context.Context, repo *registry.Repository, l lazyLayer) error {
	const poll = 50 * time.Millisecond
	key := l.Key()
	isWanted := func() bool { return p.downloads.IsPartial(lazy.Keys{l.Name: key}, l.Name) }
	if !isWanted() {
		alone, giveWay := context.WithCancelCause(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			for wait.Sleep(alone, poll) == nil {
				if isWanted() {
					giveWay(errFetcherWanted)
				}
			}
		})
		err := p.fetchLayer(alone, repo, l.remote, l.Parent, key)
		giveWay(nil)
		watching.Wait()
		if err == nil || !errors.Is(context.Cause(alone), errFetcherWanted) {
			return err
		}
	}
	offer, err := p.offer(ctx, repo, l)
	if err != nil {
		return err
	}
	p.transferred = true
	if err := p.downloads.Await(ctx, key, offer, p.opts.Progress); err != nil {
		return err
	}
	return p.fetchLayer(ctx, repo, l.remote, l.Parent, key) // it is stored by now, unless its download was removed
}

// offer tells a fetcher where this pull would get the layer.
func (p *puller) offer(ctx context.Context, repo *registry.Repository, l lazyLayer) (lazy.Offer, error) {
	ref := repo.Reference()
	origin := lazy.Origin{Host: ref.Host, Repository: ref.Repository, PlainHTTP: repo.IsPlainHTTP(), Parts: l.remote.Parts}
	if p.opts.Credentials != nil {
		login, err := repo.Login(ctx, p.opts.Credentials)
		if err != nil {
			return lazy.Offer{}, err
		}
		origin.Login = &login
	}
	return lazy.Offer{Origins: []lazy.Origin{origin}}, nil
}

// beginDownloads gives each layer a fetcher, and returns once QEMU could use them all.
// It notes them in the image, with the size of its disk if one of them is its top.
func (p *puller) beginDownloads(ctx context.Context, w *layer.Work, repo *registry.Repository, layers []lazyLayer, img *Image) error {
	offers := make([]lazy.Offer, len(layers))
	for i, l := range layers {
		var err error
		if offers[i], err = p.offer(ctx, repo, l); err != nil {
			return err
		}
		if img.Warm() == nil || p.opts.NoRAM { // a resumed guest has its boot behind it
			offers[i].Early = l.boot
		}
		if err := p.downloads.Add(w, l.Layer); err != nil {
			return err
		}
	}
	p.transferred = true
	img.Downloads = lazy.Keys{}
	sayNoRanges := sync.OnceFunc(func() {
		event.Stallf(ctx, "%s does not honour Range, so %s is pulled first in spite of %s", repo.Reference().Host, p.name, LazyField)
	})
	group, ctx := errgroup.WithContext(ctx)
	for i, l := range layers {
		key := l.Key()
		img.Downloads[l.Name] = key
		group.Go(func() error {
			diskSize, err := p.downloads.Begin(ctx, key, offers[i])
			if errors.Is(err, download.ErrNoRanges) {
				sayNoRanges()
				return p.downloads.Await(ctx, key, lazy.Offer{}, p.opts.Progress)
			}
			if l.Name == img.Layers.Top() {
				img.VirtualSize = diskSize
			}
			return err
		})
	}
	return group.Wait()
}

// finishOrResume waits for a stored image's downloads to end or, for a lazy pull, only makes sure that they go on.
func (p *puller) finishOrResume(ctx context.Context, img Image) error {
	if !p.opts.Lazy {
		p.transferred = len(p.downloads.Partial(img.Downloads)) > 0
		return p.downloads.AwaitAll(ctx, img.Downloads, p.opts.Progress)
	}
	return p.downloads.Resume(ctx, img.Downloads)
}

package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/state"
)

// Pull stores the image at a reference or a URL, or a recovery image, under that name.
// A stored name costs no request unless opts.Force.
func (s *Store) Pull(ctx context.Context, source string, opts PullOptions) (Pulled, error) {
	// Bad input is refused before the state directory is made.
	p, err := s.newPuller(source, opts)
	if err != nil {
		return Pulled{}, err
	}
	if ref, err := registry.ParseReference(source); err == nil && ref.Host == "" {
		if _, err := s.Get(source); opts.Force || fault.KindOf(err) == fault.NotFound {
			return Pulled{}, fmt.Errorf("cannot pull %s: %w", ref, errNoRegistry(ref))
		}
	}
	w, err := s.layers.Begin()
	if err != nil {
		return Pulled{}, err
	}
	defer w.End(ctx)
	img, err := p.run(ctx, w, source)
	return Pulled{Image: img, Asked: p.asked, Transferred: p.transferred}, err
}

// puller is one pull.
type puller struct {
	*Store
	opts PullOptions
	name string
	want digest.Digest // from opts.SHA256

	asked       bool // a server was asked what the name means
	transferred bool // something was downloaded
}

func (s *Store) newPuller(source string, opts PullOptions) (p *puller, err error) {
	p = &puller{Store: s, opts: opts}
	if p.name, err = canonical(source); err != nil {
		return p, err
	}
	if p.want, err = download.ParseSHA256(opts.SHA256); err != nil {
		return p, err
	}
	_, err = download.CheckConnections(opts.Connections)
	return p, err
}

// pull is Pull for an image that w is to keep.
func (s *Store) pull(ctx context.Context, w *layer.Work, source string, opts PullOptions) (Image, error) {
	p, err := s.newPuller(source, opts)
	if err != nil {
		return Image{}, err
	}
	return p.run(ctx, w, source)
}

func (p *puller) run(ctx context.Context, w *layer.Work, source string) (Image, error) {
	stored, err := p.Get(p.name) // not getAndKeep, which would keep the old layers from being freed if the pull replaces them
	if errors.Is(err, state.ErrNewer) {
		return Image{}, err
	}
	// A download that goes on is given the caller's login, since the last one may have been for a job that has ended.
	renewsLogin := p.opts.Credentials != nil && len(p.downloads.Partial(stored.Downloads)) > 0
	if err == nil && !p.opts.Force && !p.opts.Refresh && !renewsLogin && p.accepts(stored) {
		if img, err := p.getAndKeep(w, p.name); err == nil && p.accepts(img) {
			return img, p.complete(ctx, w, img)
		}
	}
	p.asked = true
	if download.IsURL(source) {
		if p.opts.Lazy {
			event.Stallf(ctx, "a URL has no index, so it is pulled first in spite of %s", LazyField)
		}
		return p.fromURL(ctx, w, source, stored)
	}
	if release, ok := cutRecoveryName(p.name); ok {
		return p.fromApple(ctx, w, release)
	}
	img, err := p.fromRegistry(ctx, w)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("cannot pull %s: %w", p.name, err)
	}
	return img, err
}

// complete fetches what the store lacks of an image that it has.
func (p *puller) complete(ctx context.Context, w *layer.Work, img Image) error {
	if !p.opts.NoRAM {
		if err := p.completeRAM(ctx, w, img); err != nil {
			return err
		}
	}
	return p.finishOrResume(ctx, img)
}

func (p *puller) accepts(img Image) bool { return p.want == "" || img.is(p.want) }

func (p *puller) transfer(label string, have func() bool) download.Options {
	return download.Options{Connections: p.opts.Connections, Label: label, Progress: p.opts.Progress, Have: have}
}

func (p *puller) fromRegistry(ctx context.Context, w *layer.Work) (Image, error) {
	ref, err := registry.ParseReference(p.name)
	if err != nil {
		return Image{}, err
	}
	if ref.Host == "" {
		return Image{}, errNoRegistry(ref)
	}
	var img Image
	err = p.withManifest(ctx, ref, func(repo *registry.Repository, manifest registry.Manifest) (err error) {
		img, err = p.fetchImage(ctx, w, repo, manifest)
		return err
	})
	if err != nil {
		return Image{}, err
	}
	return img, p.write(ctx, img)
}

func (p *puller) withManifest(ctx context.Context, ref registry.Reference, use func(*registry.Repository, registry.Manifest) error) error {
	repo, err := registry.Open(ctx, ref, registry.Options{PlainHTTP: p.opts.PlainHTTP, Credentials: p.opts.Credentials})
	if err != nil {
		return err
	}
	defer repo.Close()
	manifest, err := repo.Resolve(ctx)
	if err != nil {
		return err
	}
	return use(repo, manifest)
}

// fetchImage downloads what the store lacks of an image, and has w keep all of it.
func (p *puller) fetchImage(ctx context.Context, w *layer.Work, repo *registry.Repository, manifest registry.Manifest) (Image, error) {
	img, err := remoteImage(ctx, repo, manifest)
	if err != nil {
		return Image{}, err
	}
	if !p.accepts(img) {
		return Image{}, fmt.Errorf("it should have the digest %s, but its manifest has %s and its disk %s", p.want, manifest.Digest, img.Layers.Top().Digest())
	}
	if err := w.Keep(img.Files()...); err != nil {
		return Image{}, err
	}
	left, err := p.fetchLayers(ctx, repo, manifest, img)
	if err != nil {
		return Image{}, err
	}
	if !p.opts.NoRAM {
		if err := p.fetchRAM(ctx, repo, manifest, img); err != nil {
			return Image{}, err
		}
	}
	img.Name = p.name
	img.Created = time.Now().UTC()
	img.VirtualSize = 0 // the config's word for it is not taken
	if len(left) > 0 {
		if err := p.beginDownloads(ctx, w, repo, left, &img); err != nil {
			return Image{}, err
		}
	}
	if img.VirtualSize != 0 {
		return img, nil
	}
	header, err := layer.Inspect(p.layers.Path(img.Layers.Top()))
	img.VirtualSize = header.Size
	return img, err
}

// fetchLayer downloads a layer unless the store has it, and checks that parent is its backing file.
// With a key, a fetcher can continue the download. The caller keeps the layer.
func (p *puller) fetchLayer(ctx context.Context, repo *registry.Repository, l registry.Layer, parent layer.Name, key lazy.Key) error {
	name := layer.ImageName(l.Digest)
	options := p.transfer("pulling "+registry.Short(l.Digest), func() bool { return p.intact(ctx, name) })
	options.Key = string(key)
	result, err := repo.Fetch(ctx, p.dir, l, options)
	if errors.Is(err, download.ErrNotNeeded) {
		_, err = layer.Check(p.layers.Path(name), parent)
		return err
	}
	if err != nil {
		return err
	}
	defer result.Close()
	p.transferred = true
	if err := checkComplete(result.Path, result.Size); err != nil {
		return err
	}
	return p.outlivingPull(ctx, func(w *layer.Work) error {
		_, err := w.AddImageLayer(result.Path, l.Digest, parent)
		return err
	})
}

// outlivingPull calls add with a Work of its own, which lets its file outlive a pull that is interrupted later.
func (p *puller) outlivingPull(ctx context.Context, add func(*layer.Work) error) error {
	w, err := p.layers.Begin()
	if err != nil {
		return err
	}
	defer w.End(ctx)
	if err := add(w); err != nil {
		return err
	}
	w.Done()
	return nil
}

func checkComplete(path string, length int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return layer.CheckComplete(file, length)
}

// intact reports whether the store has a layer; with Force, whether it also still has its digest.
func (p *puller) intact(ctx context.Context, name layer.Name) bool {
	if !p.layers.Has(name) {
		return false
	}
	if !p.opts.Force {
		return true
	}
	got, _ := layer.Hash(ctx, p.layers.Path(name)) // an unreadable one is damaged too
	if got != name.Digest() && ctx.Err() == nil {
		event.Warnf(ctx, "the layer %s is damaged; fetching it again", name)
	}
	return got == name.Digest()
}

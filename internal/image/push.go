package image

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/vocab"
)

// maxMountSources bounds the requests that are spent on each part before it is uploaded.
const maxMountSources = 3

// Push sends the stored image ref to the registry that it names, as layers cut
// into parts. What the registry has is not sent.
func (s *Store) Push(ctx context.Context, ref string, opts PushOptions) (Pushed, error) {
	return s.PushFrom(ctx, "", ref, opts)
}

// PushFrom is Push for the stored image source, which is ref if empty. It gives that image no further name.
func (s *Store) PushFrom(ctx context.Context, source, ref string, opts PushOptions) (Pushed, error) {
	target, err := opts.check(ref)
	if err != nil {
		return Pushed{}, err
	}
	w, err := s.layers.Begin()
	if err != nil {
		return Pushed{}, err
	}
	defer w.End(ctx)
	img, err := s.getAndKeep(w, cmp.Or(source, target.String()))
	if source == "" && fault.KindOf(err) == fault.NotFound {
		return Pushed{}, vocab.Errorf("%w; give an image that name with %s", err, vocab.TagImage)
	}
	if err != nil {
		return Pushed{}, err
	}
	if err := s.downloads.AwaitAll(ctx, img.Downloads, opts.Progress); err != nil {
		return Pushed{}, err
	}
	if err := s.layers.CheckFrozen(img.Layers...); err != nil {
		return Pushed{}, err
	}
	stored := img
	if opts.Index {
		if img, err = s.ensureIndex(ctx, img); err != nil {
			return Pushed{}, err
		}
	}
	names, err := s.namesToPush(w, img)
	if err != nil {
		return Pushed{}, err
	}
	files := s.files(names, target)
	before := slices.Clone(files)
	defer func() {
		for i, file := range files {
			if !slices.Equal(file.Parts, before[i].Parts) {
				s.writeCache(partsEntryPrefix+file.Digest.Encoded(), cacheEntry{Layer: names[i], Parts: file.Parts})
			}
		}
	}()
	content := registry.Content{Layers: files[:len(img.Layers)], Warm: files[len(img.Layers):]}
	if content.Config, err = s.wholeConfig(img); err != nil {
		return Pushed{}, err
	}
	pushed, err := opts.withRepository(ctx, target, func(repo *registry.Repository) (digest.Digest, error) {
		return repo.Push(ctx, content, registry.PushOptions{Connections: opts.Connections, Progress: opts.Progress})
	})
	// An image of another name keeps the digest that its own registry gave it.
	if err == nil && img.Name == target.String() {
		img.Source = pushed.Manifest
		s.recordPush(ctx, stored, img)
	}
	return pushed, err
}

// namesToPush lists an image's layers and then the files of its RAM, which it has w keep.
func (s *Store) namesToPush(w *layer.Work, img Image) ([]layer.Name, error) {
	if err := w.Keep(img.WarmFiles()...); err != nil {
		return nil, err
	}
	if !s.hasRAM(img) {
		return nil, fault.Conflict.Errorf("the image %q is stored without its RAM; fetch that with %s, by the name that it was pulled as", img.Name, vocab.PullImage)
	}
	names := slices.Clone(img.Layers)
	for _, file := range img.Warm().files() {
		names = append(names, file.name)
	}
	return names, nil
}

// recordPush replaces a stored image with the same as it was pushed, unless its name has moved meanwhile.
func (s *Store) recordPush(ctx context.Context, stored, pushed Image) {
	if pushed.Source == stored.Source && pushed.indexedJSON == nil {
		return
	}
	err := s.change(ctx, keyOf(stored.Name), func(path string) error {
		now, err := keyOf(stored.Name).read(s.dir)
		if err != nil || now.Digest() != stored.Digest() {
			return nil
		}
		return s.writeRecord(ctx, path, pushed)
	})
	if err != nil {
		event.Warnf(ctx, "the image was pushed, but the registry's digest could not be recorded: %v", err)
	}
}

// files describes layers for a push. Images that share a layer show where else the registry may have it.
func (s *Store) files(layers []layer.Name, target registry.Reference) []registry.File {
	images, _, _ := readAll(s.dir) // an unreadable record only means one place fewer to mount from
	var files []registry.File
	for _, name := range layers {
		file := registry.File{Path: s.layers.Path(name), Digest: name.Digest(), Parts: s.readCache(partsEntryPrefix + name.Digest().Encoded()).Parts}
		for _, other := range images {
			ref, _ := registry.ParseReference(other.Name)
			if ref.Host == target.Host && ref.Repository != target.Repository && slices.Contains(other.Files(), name) &&
				!slices.Contains(file.From, ref.Repository) && len(file.From) < maxMountSources {
				file.From = append(file.From, ref.Repository)
			}
		}
		files = append(files, file)
	}
	return files
}

// Export pushes what a frozen stack holds as one flat qcow2 in one blob, which cocoonstack/cocoon-macos
// and `oras pull` read. With a localName, that qcow2 is stored too.
func (s *Store) Export(ctx context.Context, w *layer.Work, frozen layer.Stack, ref, localName string, opts PushOptions) (Pushed, error) {
	target, err := opts.check(ref)
	if err != nil {
		return Pushed{}, err
	}
	if localName != "" {
		if err := CheckName(localName); err != nil {
			return Pushed{}, err
		}
	}
	return opts.withRepository(ctx, target, func(repo *registry.Repository) (digest.Digest, error) {
		if err := repo.CheckPush(ctx); err != nil {
			return "", err
		}
		event.Noticef(ctx, "flattening the disk")
		name, _, err := w.AddFlattened(ctx, frozen)
		if err != nil {
			return "", err
		}
		flat := layer.Stack{name}
		manifest, err := repo.PushFlat(ctx, s.files(flat, target)[0], opts.Progress)
		if err == nil && localName != "" {
			_, err = s.Put(ctx, localName, flat, PutOptions{})
		}
		return manifest, err
	})
}

func (o PushOptions) check(ref string) (registry.Reference, error) {
	if _, err := download.CheckConnections(o.Connections); err != nil {
		return registry.Reference{}, err
	}
	return remoteName(ref)
}

// withRepository calls push with the target's repository open, and names the target in a failure.
func (o PushOptions) withRepository(ctx context.Context, target registry.Reference, push func(*registry.Repository) (digest.Digest, error)) (pushed Pushed, err error) {
	repo, err := registry.Open(ctx, target, registry.Options{PlainHTTP: o.PlainHTTP, Credentials: o.Credentials})
	if err == nil {
		defer repo.Close()
		pushed.Manifest, err = push(repo)
		pushed.Transferred = repo.Uploaded()
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("cannot push %s: %w", target, err)
	}
	if err == nil && !pushed.Transferred {
		event.Noticef(ctx, "nothing was uploaded: %s has every layer already, and the tag %s names them", target.Host, target.Tag)
	}
	return pushed, err
}

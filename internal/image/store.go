package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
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

// Store is the images of a state directory.
type Store struct {
	dir       state.Dir
	layers    *layer.Store
	downloads *lazy.Store
}

// NewStore returns the images of dir, whose layers are in layers or still among the downloads.
func NewStore(dir state.Dir, layers *layer.Store, downloads *lazy.Store) *Store {
	return &Store{dir: dir, layers: layers, downloads: downloads}
}

// List returns the images in order of name, and warns of each record that cannot be used.
func (s *Store) List(ctx context.Context) ([]Image, error) {
	images, problems, err := readAll(s.dir)
	for _, img := range images {
		if broken := s.checkPresent(img); broken != nil {
			problems = append(problems, broken)
		}
	}
	for _, problem := range problems {
		event.Warnf(ctx, "%v", problem)
	}
	return images, err
}

// Views is List in the printed form.
func (s *Store) Views(ctx context.Context) ([]View, error) {
	images, err := s.List(ctx)
	views := make([]View, len(images))
	for i, img := range images {
		views[i] = s.View(img)
	}
	return views, err
}

// Get returns the image with this name, or with a digest that begins so.
func (s *Store) Get(ref string) (Image, error) {
	matches, err := s.find(ref)
	if err != nil {
		return Image{}, err
	}
	return matches[0], nil
}

// find returns the one image that ref means, under each name that fits.
func (s *Store) find(ref string) ([]Image, error) {
	name, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	if img, err := keyOf(name).read(s.dir); !errors.Is(err, fs.ErrNotExist) {
		return []Image{img}, err
	}
	matches, err := s.findByDigest(ref)
	if err == nil && len(matches) == 0 {
		shown := ref
		if download.IsURL(ref) {
			shown = name
		}
		err = withHint(fault.NotFound.Errorf("image %q not found", shown), ref)
	}
	return matches, err
}

func (s *Store) findByDigest(text string) ([]Image, error) {
	prefix := digestPrefix(text)
	pinned, _ := registry.ParseReference(text) // what is no reference, such as a URL, has no digest
	if prefix == "" && pinned.Digest == "" {
		return nil, nil
	}
	images, _, err := readAll(s.dir)
	hasID := func(img Image) bool { return strings.HasPrefix(img.Digest().Encoded(), prefix) }
	byID := slices.ContainsFunc(images, hasID)
	images = slices.DeleteFunc(images, func(img Image) bool {
		switch {
		case prefix != "" && byID:
			return !hasID(img)
		case prefix != "": // the first release knows every image by its top layer
			return !strings.HasPrefix(img.Layers.Top().Digest().Encoded(), prefix)
		}
		named, _ := registry.ParseReference(img.Name)
		return named.Host != pinned.Host || named.Repository != pinned.Repository || !img.is(pinned.Digest)
	})
	for _, img := range images {
		if img.Digest() != images[0].Digest() {
			return nil, fault.Invalid.Errorf("%q fits both %s and %s; give more of the digest", text, images[0].Name, img.Name)
		}
		if _, err := keyOf(img.Name).read(s.dir); errors.Is(err, state.ErrNewer) {
			return nil, err
		}
	}
	return images, err
}

// is reports whether d is the digest of the image, of its disk, or of what it was pulled as.
func (i Image) is(d digest.Digest) bool {
	return d == i.Digest() || d == i.Layers.Top().Digest() || d == i.Source
}

// getAndKeep is Get for an image whose layers must exist until w ends. Some may still be downloading.
func (s *Store) getAndKeep(w *layer.Work, ref string) (Image, error) {
	return s.getUsable(ref, w.Keep)
}

// getUsable is Get for an image whose layers are to be read. It calls keep before it looks for them.
func (s *Store) getUsable(ref string, keep func(...layer.Name) error) (Image, error) {
	var tried layer.Stack
	for {
		img, err := s.Get(ref)
		if err != nil {
			return Image{}, err
		}
		if err := keep(slices.Concat(img.Layers, img.indexFiles())...); err != nil {
			return Image{}, err
		}
		missing := slices.IndexFunc(img.Layers, func(name layer.Name) bool { return !s.downloads.IsPartial(img.Downloads, name) && !s.layers.Has(name) })
		if missing < 0 {
			return img, nil
		}
		if slices.Equal(tried, img.Layers) {
			return Image{}, fmt.Errorf("the image %q has lost its layer %s; pull or import it again", img.Name, img.Layers[missing])
		}
		tried = img.Layers // the name may have been removed or moved meanwhile
	}
}

// put is Put for an image without a config, which was pulled as source.
func (s *Store) put(ctx context.Context, name string, layers layer.Stack, source digest.Digest) (Image, error) {
	img, err := s.describe(layers)
	if err != nil {
		return Image{}, err
	}
	img.Name = name
	img.Source = source
	return img, s.write(ctx, img)
}

// describe returns the nameless image that these layers make.
func (s *Store) describe(layers layer.Stack) (Image, error) {
	if !isImageStack(layers) {
		return Image{}, fmt.Errorf("%v is not a stack of image layers", layers)
	}
	header, err := layer.Inspect(s.layers.Path(layers.Top()))
	if err != nil {
		return Image{}, err
	}
	img := Image{Layers: layers, VirtualSize: header.Size, Created: time.Now().UTC()}
	for _, name := range layers {
		info, err := os.Stat(s.layers.Path(name))
		if err != nil {
			return Image{}, err
		}
		img.Size += info.Size()
	}
	return img, nil
}

func (s *Store) write(ctx context.Context, img Image) error {
	return s.change(ctx, keyOf(img.Name), func(path string) error { return s.writeRecord(ctx, path, img) })
}

// ErrNameTaken marks the refusal to take a name from another image.
var ErrNameTaken = errors.New("exists already")

// writeIfFree is write for a name that no image may have. It looks while it holds the name's lock.
func (s *Store) writeIfFree(ctx context.Context, img Image) error {
	return s.change(ctx, keyOf(img.Name), func(path string) error {
		if err := s.checkFree(img.Name); err != nil {
			return err
		}
		return s.writeRecord(ctx, path, img)
	})
}

// checkFree fails if the name has a record, damaged or not.
func (s *Store) checkFree(name string) error {
	_, err := os.Lstat(keyOf(name).path(s.dir))
	switch {
	case err == nil:
		return fault.Conflict.Errorf("the image %q %w; choose another name", name, ErrNameTaken)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

func (s *Store) writeRecord(ctx context.Context, path string, img Image) error {
	return s.withIndexStored(ctx, img, func() error {
		return state.WriteRecord(s.dir, path, record{
			Version: recordVersion, Name: img.Name, Layers: img.Layers, Size: img.Size,
			VirtualSize: img.VirtualSize, Created: img.Created, Source: img.Source,
			Config: img.configJSON, ID: img.configDigest, Indexed: img.indexedDigest, Downloads: s.downloads.Partial(img.Downloads),
		})
	})
}

// change replaces or removes a record, damaged or not, and then frees the layers that only it needed.
func (s *Store) change(ctx context.Context, k key, apply func(path string) error) error {
	lock, err := s.dir.Lock(context.WithoutCancel(ctx), "image-"+string(k))
	if err != nil {
		return err
	}
	defer lock.Unlock()
	old, err := k.read(s.dir)
	if errors.Is(err, state.ErrNewer) {
		return err
	}
	if err := apply(k.path(s.dir)); err != nil {
		return err
	}
	lock.Unlock()
	s.layers.Drop(ctx, old.Files())
	return nil
}

// Tag gives the image source the further name target.
func (s *Store) Tag(ctx context.Context, source, target string) (Image, error) {
	ref, err := newName(target)
	if err != nil {
		return Image{}, err
	}
	w, err := s.layers.Begin()
	if err != nil {
		return Image{}, err
	}
	defer w.End(ctx)
	img, err := s.getAndKeep(w, source)
	if err != nil {
		return Image{}, err
	}
	if err := w.Keep(img.WarmFiles()...); err != nil {
		return Image{}, err
	}
	img.Name = ref.String()
	return img, s.write(ctx, img)
}

// Remove drops a name, and the layers that nothing else needs. A missing name is no error.
func (s *Store) Remove(ctx context.Context, ref string) error {
	k, err := s.keyToRemove(ref)
	if fault.KindOf(err) == fault.NotFound {
		if registry.Hint(ref) != "" { // silence would pass for the removal of what was meant
			event.Warnf(ctx, "%v", err)
		}
		return nil
	}
	if err != nil {
		return err
	}
	return s.change(ctx, k, state.Remove)
}

// keyToRemove goes by the files' names first, since a record may be unreadable.
func (s *Store) keyToRemove(ref string) (key, error) {
	all, err := keys(s.dir)
	if err != nil {
		return "", err
	}
	if name, err := canonical(ref); err == nil && slices.Contains(all, keyOf(name)) {
		return keyOf(name), nil
	}
	if i := slices.IndexFunc(all, func(k key) bool { return k.removalName() == ref }); i >= 0 {
		return all[i], nil
	}
	matches, err := s.find(ref)
	if err != nil {
		return "", err
	}
	if len(matches) > 1 {
		return "", fault.Conflict.Errorf("the image %q has %d names, among them %s and %s; remove it by name", ref, len(matches), matches[0].Name, matches[1].Name)
	}
	return keyOf(matches[0].Name), nil
}

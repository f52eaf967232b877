package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

const (
	recordVersion = 1
	recordSuffix  = ".json"
	maxKey        = 200
)

type record struct {
	Version     int           `json:"version"`
	Name        string        `json:"name"`
	Layers      layer.Stack   `json:"layers"`
	Size        int64         `json:"size"`
	VirtualSize int64         `json:"virtual_size"`
	Created     time.Time     `json:"created"`
	Source      digest.Digest `json:"source,omitempty"`
	// Config is a string, so that its bytes stay as they are. ID is their digest, which shows damage to them.
	Config string        `json:"config,omitempty"`
	ID     digest.Digest `json:"id,omitempty"`
	// Indexed is the digest of the config with its index, which is a blob in the layer store.
	Indexed   digest.Digest `json:"indexed,omitempty"`
	Downloads lazy.Keys     `json:"downloads,omitempty"`
}

func (r record) image() (Image, bool) {
	img := Image{Name: r.Name, Layers: r.Layers, Size: r.Size, VirtualSize: r.VirtualSize, Created: r.Created, Source: r.Source, Downloads: r.Downloads}
	if !isImageStack(r.Layers) {
		return Image{}, false
	}
	if r.Config == "" && r.ID == "" {
		return img, true
	}
	img, err := img.withConfig([]byte(r.Config))
	img.indexedDigest = r.Indexed
	return img, err == nil && img.configDigest == r.ID && (r.Indexed == "" || isSHA256(r.Indexed))
}

// key is the name of a record's file without its suffix. It spells out the image's
// name where that fits, so that a damaged record can still be identified.
type key string

func keyOf(name string) key {
	if escaped := url.QueryEscape(name); len(escaped) <= maxKey {
		return key(escaped)
	}
	return key("long-" + digest.FromString(name).Encoded())
}

// removalName is what to pass to Remove for this record: the image's name, or the key if that is a hash.
func (k key) removalName() string {
	if name, err := url.QueryUnescape(string(k)); err == nil && keyOf(name) == k {
		return name
	}
	return string(k)
}

func (k key) path(dir state.Dir) string { return filepath.Join(dir.Images(), string(k)+recordSuffix) }

func keys(dir state.Dir) ([]key, error) {
	files, err := state.Names(dir.Images())
	var found []key
	for _, file := range files {
		if stem, ok := strings.CutSuffix(file, recordSuffix); ok {
			found = append(found, key(stem))
		}
	}
	return found, err
}

// read returns the image of a record. With state.ErrNewer it may return an image too, which is only for listing.
func (k key) read(dir state.Dir) (Image, error) {
	r, err := state.ReadRecord[record](k.path(dir), recordVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, err
	}
	img, sound := r.image()
	if !sound || keyOf(r.Name) != k {
		img = Image{}
		err = cmp.Or(err, fmt.Errorf("the record %s is damaged: its name, layers or config are wrong", k.path(dir)))
	}
	if err != nil && !errors.Is(err, state.ErrNewer) {
		return Image{}, vocab.Errorf("%w; remove it with %s", err, vocab.RemoveImage.On(k.removalName()))
	}
	return img, err
}

func isImageStack(stack layer.Stack) bool {
	return len(stack) > 0 && !slices.ContainsFunc(stack, func(name layer.Name) bool { return !name.Valid() || !name.IsImage() || !name.IsDisk() })
}

// readAll returns every image that can be shown, and what is wrong with each record that cannot be used.
func readAll(dir state.Dir) (images []Image, problems []error, err error) {
	all, err := keys(dir)
	for _, k := range all {
		img, err := k.read(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, err)
		}
		if img.Name != "" {
			images = append(images, img)
		}
	}
	slices.SortFunc(images, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	return images, problems, err
}

// Roots returns every file that an image keeps. It fails if any record is unreadable or newer.
func Roots(dir state.Dir) ([]layer.Name, error) {
	images, problems, err := readAll(dir)
	if err := errors.Join(append(problems, err)...); err != nil {
		return nil, err
	}
	var roots []layer.Name
	for _, img := range images {
		roots = append(roots, img.Files()...)
	}
	return roots, nil
}

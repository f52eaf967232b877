// Package lazy lets guests run on an image's layer while it downloads. One fetcher process for each layer and index
// serves the layer to every QEMU by NBD, and stores it once it is whole. This package is that process, and its clients.
package lazy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
)

const recordVersion = 1

// Layer is all that the content of a download is checked against.
type Layer struct {
	Name   layer.Name
	Parent layer.Name // the layer beneath it, or ""
	Index  download.Index
}

// Key names a download. It covers the index too, since a hostile manifest can pair any layer's digest with an index of its own.
type Key string

// Key returns the name of the layer's download.
func (l Layer) Key() Key {
	digester := digest.SHA256.Digester()
	fmt.Fprintln(digester.Hash(), l.Name, l.Parent, l.Index.Size, l.Index.ChunkSize)
	_, _ = digester.Hash().Write(l.Index.SHA256) // never fails
	return Key(digester.Digest().Encoded())
}

// Valid reports whether a Layer could have this key.
func (k Key) Valid() bool {
	return digest.NewDigestFromEncoded(digest.SHA256, string(k)).Validate() == nil
}

// Keys says which download each of some layers was begun as. An entry means nothing once its layer is stored.
type Keys map[layer.Name]Key

// Store is the downloads of a state directory.
type Store struct {
	dir    state.Dir
	layers *layer.Store
	// Executable is the cocoon-macos binary, which is the fetcher.
	Executable string
}

// NewStore returns the downloads of dir, which end in layers.
func NewStore(dir state.Dir, layers *layer.Store, executable string) *Store {
	return &Store{dir: dir, layers: layers, Executable: executable}
}

// layerRecord is a Layer without its index, which is large.
type layerRecord struct {
	Version int        `json:"version"`
	Name    layer.Name `json:"name"`
	Parent  layer.Name `json:"parent,omitempty"`
	Size    int64      `json:"size"`
}

type indexRecord struct {
	Version int            `json:"version"`
	Index   download.Index `json:"index"`
}

func (s *Store) folder(key Key) state.Download { return s.dir.Download(string(key)) }

// Socket returns the path at which a download's fetcher speaks NBD.
func (s *Store) Socket(key Key) string { return s.folder(key).Path(state.NBDSocket) }

// Add records a download, unless it exists, and has work keep it. It fetches nothing.
func (s *Store) Add(work *layer.Work, l Layer) error {
	key := l.Key()
	if err := work.Expect(l.Name); err != nil {
		return err
	}
	if err := work.Lease.Keep(string(key)); err != nil {
		return err
	}
	if _, err := s.readLayer(key); err == nil {
		return nil
	}
	folder := s.folder(key)
	if err := os.MkdirAll(string(folder), 0o700); err != nil {
		return err
	}
	for _, parent := range []string{s.dir.Root(), s.dir.Downloads()} {
		if err := state.Sync(parent); err != nil {
			return err
		}
	}
	if err := state.WriteRecord(s.dir, folder.Path(state.DownloadIndex), indexRecord{recordVersion, l.Index}); err != nil {
		return err
	}
	return state.WriteRecord(s.dir, folder.Path(state.DownloadLayer), layerRecord{recordVersion, l.Name, l.Parent, l.Index.Size})
}

// Has reports whether a download exists. Its layer may be stored already.
func (s *Store) Has(key Key) bool {
	if !key.Valid() {
		return false
	}
	_, err := os.Stat(s.folder(key).Path(state.DownloadLayer))
	return !errors.Is(err, fs.ErrNotExist)
}

// IsPartial reports whether a layer is not stored only because it is still downloading.
func (s *Store) IsPartial(keys Keys, name layer.Name) bool {
	// In this order, since a layer is stored before its download goes.
	return s.Has(keys[name]) && !s.layers.Has(name)
}

// Partial returns those of the keys whose layers are still downloading.
func (s *Store) Partial(keys Keys) (partial Keys) {
	for name, key := range keys {
		if !s.IsPartial(keys, name) {
			continue
		}
		if partial == nil {
			partial = Keys{}
		}
		partial[name] = key
	}
	return partial
}

// WithoutPartial returns those of the files that ought to be stored.
func (s *Store) WithoutPartial(keys Keys, files []layer.Name) []layer.Name {
	return slices.DeleteFunc(slices.Clone(files), func(name layer.Name) bool { return s.IsPartial(keys, name) })
}

func (s *Store) readRecord(key Key) (layerRecord, error) {
	return state.ReadRecord[layerRecord](s.folder(key).Path(state.DownloadLayer), recordVersion)
}

// readLayer reads a download's records, and holds them to its key.
func (s *Store) readLayer(key Key) (Layer, error) {
	record, err := s.readRecord(key)
	if err != nil {
		return Layer{}, err
	}
	index, err := state.ReadRecord[indexRecord](s.folder(key).Path(state.DownloadIndex), recordVersion)
	if err != nil {
		return Layer{}, err
	}
	l := Layer{Name: record.Name, Parent: record.Parent, Index: index.Index}
	if l.Key() != key {
		return Layer{}, fmt.Errorf("the records in %s are damaged; force a pull of the image", s.folder(key))
	}
	return l, nil
}

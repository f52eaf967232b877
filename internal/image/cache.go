package image

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
)

const (
	cacheVersion = 1
	// How the names of this package's cache entries begin.
	fileEntryPrefix  = "disk-"
	partsEntryPrefix = "parts-"
	indexEntryPrefix = "index-"
)

// cacheEntry saves repeating slow work: it says which layer a host file became, or the digests of a
// layer's parts or chunks. It does not keep its layer from being collected, and losing it costs only time.
type cacheEntry struct {
	Version int             `json:"version"`
	Layer   layer.Name      `json:"layer"`
	Parts   []digest.Digest `json:"parts,omitempty"`
	// IndexDigest shows damage to Index, which would otherwise go into images.
	Index       download.Index `json:"index,omitzero"`
	IndexDigest digest.Digest  `json:"index_digest,omitempty"`
}

func (s *Store) cachePath(name string) string { return filepath.Join(s.dir.Cache(), name) }

// readCache returns the zero entry if there is no usable one.
func (s *Store) readCache(name string) cacheEntry {
	entry, err := state.ReadRecord[cacheEntry](s.cachePath(name), cacheVersion)
	if err != nil || !entry.Layer.Valid() || !entry.Layer.IsImage() {
		return cacheEntry{}
	}
	return entry
}

func (s *Store) writeCache(name string, entry cacheEntry) {
	entry.Version = cacheVersion
	if err := state.WriteRecord(s.dir, s.cachePath(name), entry); err != nil {
		slog.Debug("cannot write a cache entry: " + err.Error())
	}
}

// Sweep removes the cache entries whose layers are gone, or in a dry run among the garbage. It leaves alone those of other packages.
func (s *Store) Sweep(garbage []state.Garbage, dryRun bool) ([]state.Garbage, error) {
	names, err := state.Names(s.dir.Cache())
	var swept []state.Garbage
	for _, name := range names {
		if !strings.HasPrefix(name, fileEntryPrefix) && !strings.HasPrefix(name, partsEntryPrefix) && !strings.HasPrefix(name, indexEntryPrefix) {
			continue
		}
		of := s.readCache(name).Layer
		isItsLayer := func(g state.Garbage) bool { return g.Path == s.layers.Path(of) }
		if of == "" || !s.layers.Has(of) || dryRun && slices.ContainsFunc(garbage, isItsLayer) {
			entry, failure := state.Discard(s.cachePath(name), dryRun)
			swept = append(swept, entry)
			err = errors.Join(err, failure)
		}
	}
	return swept, err
}

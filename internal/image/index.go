package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vocab"
)

// IndexField is the option of a push that gives an image an index.
const IndexField vocab.Field = "index"

// layerIndex is what a config says of one layer, so that a guest can use it before it is whole.
type layerIndex struct {
	Layer digest.Digest `json:"layer"`
	download.Index
	Boot []download.Run `json:"boot,omitempty"` // the chunks that a boot and the first login read, in order
}

// indexedConfig is a config as it travels. A record holds only its Config, since an index has megabytes,
// and many commands read every record. The whole is a blob in the layer store.
type indexedConfig struct {
	Config
	Index []layerIndex `json:"index,omitempty"`
}

func checkIndex(index []layerIndex, layers layer.Stack) error {
	if len(index) != len(layers) {
		return fmt.Errorf("its index has %d layers, and its manifest %d", len(index), len(layers))
	}
	for i, entry := range index {
		if entry.Layer != layers[i].Digest() {
			return fmt.Errorf("its index describes the layer %.80q, not %s", entry.Layer, layers[i].Digest())
		}
		if err := entry.Check(); err != nil {
			return fmt.Errorf("the index of its layer %s is wrong: %w", entry.Layer, err)
		}
		if slices.ContainsFunc(entry.Boot, func(run download.Run) bool { return !entry.Has(run) }) {
			return fmt.Errorf("the boot's list for its layer %s names chunks that do not exist", entry.Layer)
		}
	}
	return nil
}

// HasIndex reports whether guests can start before the image has been downloaded.
func (i Image) HasIndex() bool { return i.indexedDigest != "" }

// indexFiles lists the blob with the whole config, if the image has an index.
func (i Image) indexFiles() []layer.Name {
	if !i.HasIndex() {
		return nil
	}
	return []layer.Name{layer.BlobName(i.indexedDigest)}
}

// wholeConfig returns the bytes whose digest is the image's, or nil if it has no config.
func (s *Store) wholeConfig(img Image) ([]byte, error) {
	switch {
	case img.Config == nil:
		return nil, nil
	case !img.HasIndex():
		return []byte(img.configJSON), nil
	case img.indexedJSON != nil:
		return img.indexedJSON, nil
	}
	data, err := os.ReadFile(s.layers.Path(img.indexFiles()[0]))
	if err != nil || digest.FromBytes(data) != img.indexedDigest {
		return nil, fault.Conflict.Errorf("the index of the image %q is damaged or missing; fetch it again with %s, or make a new one with %s",
			img.Name, vocab.PullImage.Forced(), IndexField)
	}
	return data, nil
}

// withIndexStored calls write while the blob of a new image's index exists.
func (s *Store) withIndexStored(ctx context.Context, img Image, write func() error) error {
	if img.indexedJSON == nil {
		return write()
	}
	w, err := s.layers.Begin()
	if err != nil {
		return err
	}
	defer w.End(ctx)
	_, _, err = w.WriteBlob(func(out io.Writer) error {
		_, err := out.Write(img.indexedJSON)
		return err
	})
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	w.Done()
	return nil
}

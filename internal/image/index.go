package image

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
)

// IndexField is the option of a push that gives an image an index.
const IndexField vocab.Field = "index"

// These keep an index under 3.3 MiB, which leaves the rest of registry.MaxConfig to the config's other fields.
const (
	finestChunk    = 256 * size.KiB
	maxLayerChunks = 1 << 15
	maxImageChunks = 1 << 16
	maxBootRuns    = 1 << 15
)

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

// withIndex returns the image with this config and an index. The caller keeps its layers.
func (s *Store) withIndex(ctx context.Context, img Image, config Config, boot layer.Reads) (Image, error) {
	index, err := s.indexLayers(ctx, img.Layers)
	if err != nil {
		return Image{}, err
	}
	if err := s.listBootChunks(index, img.Layers, boot); err != nil {
		return Image{}, err
	}
	data, err := json.Marshal(indexedConfig{config, index})
	if err != nil {
		return Image{}, err
	}
	if int64(len(data)) > registry.MaxConfig {
		return Image{}, fault.Invalid.Errorf("the image's config would pass the limit of %s", size.Format(registry.MaxConfig))
	}
	return img.withConfig(data)
}

func (s *Store) indexLayers(ctx context.Context, layers layer.Stack) ([]layerIndex, error) {
	lengths := make([]int64, len(layers))
	for i, name := range layers {
		info, err := os.Stat(s.layers.Path(name))
		if err != nil {
			return nil, err
		}
		lengths[i] = info.Size()
	}
	var index []layerIndex
	for i, chunkSize := range chunkSizes(lengths) {
		chunks, err := s.indexLayer(ctx, layers[i], lengths[i], chunkSize)
		if err != nil {
			return nil, err
		}
		index = append(index, layerIndex{Layer: layers[i].Digest(), Index: chunks})
	}
	return index, nil
}

// chunkSizes chooses for layers of these lengths. Unless the image is very large, each size depends on its own
// layer alone, so that images with a common layer share its download.
func chunkSizes(lengths []int64) []int64 {
	sizes := slices.Repeat([]int64{finestChunk}, len(lengths))
	for {
		var total, most int64
		var finest int
		for i, length := range lengths {
			chunks := (length + sizes[i] - 1) / sizes[i]
			total += chunks
			if chunks > most {
				most = chunks
				finest = i
			}
		}
		if most <= maxLayerChunks && total <= maxImageChunks {
			return sizes
		}
		sizes[finest] *= 2
	}
}

// indexLayer reads a layer once on each host. It never takes a registry's word for an index.
func (s *Store) indexLayer(ctx context.Context, name layer.Name, length, chunkSize int64) (index download.Index, err error) {
	entry := indexEntryPrefix + name.Digest().Encoded()
	if cached := s.readCache(entry); cached.IndexDigest == indexDigest(cached.Index) && cached.Index.ChunkSize == chunkSize {
		return cached.Index, nil
	}
	file, err := os.Open(s.layers.Path(name))
	if err != nil {
		return index, err
	}
	defer file.Close()
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		index, err = download.NewIndex(reading, file, length, chunkSize)
		return err
	})
	group.Go(func() error { // the index of a damaged file would fit no registry's copy
		return s.layers.CheckContent(reading, name, indexProgress(ctx, name, length))
	})
	if err := group.Wait(); err != nil {
		return index, err
	}
	s.writeCache(entry, cacheEntry{Layer: name, Index: index, IndexDigest: indexDigest(index)})
	return index, nil
}

func indexDigest(index download.Index) digest.Digest {
	return digest.FromBytes(fmt.Appendf(slices.Clip(index.SHA256), "%d %d", index.Size, index.ChunkSize))
}

// indexProgress is nil for a layer that is read in a moment.
func indexProgress(ctx context.Context, name layer.Name, length int64) progress.Func {
	if length < size.GiB {
		return nil
	}
	return func(update progress.Update) {
		event.Reporter(ctx).Report("indexing "+registry.Short(name.Digest()), update.Done, update.Total)
	}
}

// listBootChunks fills in the index's lists from what a guest has read of its disk.
func (s *Store) listBootChunks(index []layerIndex, layers layer.Stack, boot layer.Reads) error {
	if len(boot) == 0 {
		return nil
	}
	listed := make([][]bool, len(index))
	for i, entry := range index {
		listed[i] = make([]bool, entry.Chunks())
	}
	runs := 0
	return s.layers.Locate(layers, boot, func(i int, offset, length int64) {
		entry := &index[i]
		run := entry.RunOf(offset, length)
		for chunk := run.First(); chunk < run.End(); chunk++ {
			last := len(entry.Boot) - 1
			switch {
			case listed[i][chunk]:
			case last >= 0 && entry.Boot[last].End() == chunk:
				entry.Boot[last] = download.Run{entry.Boot[last].First(), entry.Boot[last].Count() + 1}
			case runs < maxBootRuns:
				entry.Boot = append(entry.Boot, download.Run{chunk, 1})
				runs++
			}
			listed[i][chunk] = true
		}
	})
}

// ensureIndex returns the image with an index, which makes it another image unless it had a sound one.
func (s *Store) ensureIndex(ctx context.Context, img Image) (Image, error) {
	if _, err := s.wholeConfig(img); img.HasIndex() && err == nil {
		return img, nil
	}
	config := Config{Disk: img.Layers.Top().Digest(), DiskSize: img.VirtualSize, Built: img.Created.Truncate(time.Second)}
	if img.Config != nil {
		config = *img.Config
	}
	return s.withIndex(ctx, img, config, nil)
}

package image

import (
	"context"
	"encoding/json"
	"fmt"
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
)

// These keep an index under 3.3 MiB, which leaves the rest of registry.MaxConfig to the config's other fields.
const (
	finestChunk    = 256 * size.KiB
	maxLayerChunks = 1 << 15
	maxImageChunks = 1 << 16
	maxBootRuns    = 1 << 15
)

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

package image

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/size"
)

func TestChunkSizes(t *testing.T) {
	got := chunkSizes([]int64{size.GiB, 10 * size.GiB, 50 * size.GiB, 1})
	if want := []int64{256 * size.KiB, 512 * size.KiB, 2 * size.MiB, 256 * size.KiB}; !slices.Equal(got, want) {
		t.Errorf("the chunks have %d bytes, want %d", got, want)
	}
}

func TestLargestIndexFitsAConfig(t *testing.T) {
	for _, lengths := range [][]int64{
		slices.Repeat([]int64{8 * size.GiB}, layer.MaxDepth/2),
		{8 * size.GiB, 8 * size.GiB},
		{layer.MaxSize},
	} {
		var index []layerIndex
		for i, chunkSize := range chunkSizes(lengths) {
			chunks := download.Index{Size: lengths[i], ChunkSize: chunkSize}
			chunks.SHA256 = make([]byte, 32*chunks.Chunks())
			if err := chunks.Check(); err != nil {
				t.Errorf("%d layers of %s: %v", len(lengths), size.Format(lengths[i]), err)
			}
			index = append(index, layerIndex{Index: chunks})
		}
		index[0].Boot = slices.Repeat([]download.Run{{maxLayerChunks, 100}}, maxBootRuns)
		data, _ := json.Marshal(indexedConfig{Index: index})
		if room := registry.MaxConfig - int64(len(data)); room < 512*size.KiB {
			t.Errorf("the index of %d layers leaves %s for the rest of the config", len(lengths), size.Format(room))
		}
	}
}

func TestIndexMustFitItsLayers(t *testing.T) {
	name := layer.Name("sha256-" + strings.Repeat("a", 64) + ".qcow2")
	good := layerIndex{name.Digest(), download.Index{Size: 1, ChunkSize: finestChunk, SHA256: make([]byte, 32)}, []download.Run{{0, 1}}}
	if err := checkIndex([]layerIndex{good}, layer.Stack{name}); err != nil {
		t.Fatal(err)
	}
	for want, index := range map[string][]layerIndex{
		"has 2 layers":        {good, good},
		"describes the layer": {{"sha256:b", good.Index, nil}},
		"is wrong":            {{good.Layer, download.Index{}, nil}},
		"do not exist":        {{good.Layer, good.Index, []download.Run{{1, 1<<63 - 1}}}},
	} {
		if err := checkIndex(index, layer.Stack{name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

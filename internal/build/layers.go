package build

import (
	"context"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/store"
)

// maxLayers is how many layers a step leaves at most. Every layer slows a VM's reads.
const maxLayers = 16

// addLayer stores what the VM has written since its last step as a layer on the present position.
func (b *builder) addLayer(ctx context.Context, system store.Disk) (image.CachedStep, error) {
	layers := b.position.layers
	b.frozen = append(b.frozen, system.Layers[len(b.vm.taken):]...)
	if len(system.Layers) == len(b.vm.taken) {
		return image.CachedStep{Layers: layers}, nil
	}
	layers, err := b.work.CommitAbove(ctx, system.Layers, len(b.vm.taken), layers, system.Size)
	if err != nil {
		return image.CachedStep{}, err
	}
	b.vm.taken = system.Layers
	if len(layers) > maxLayers {
		keep := layersToKeep(b.sizes(layers), len(b.base.Layers))
		layers, err = b.work.CommitAbove(ctx, layers, keep, layers[:keep], system.Size)
	}
	return image.CachedStep{Layers: layers}, err
}

// endWork frees the layers that neither the image nor the cache needs.
func (b *builder) endWork(ctx context.Context) {
	b.work.End(ctx)
	b.store.Layers.Drop(ctx, b.frozen)
}

func (b *builder) sizes(layers layer.Stack) (sizes []int64) {
	for _, name := range layers {
		sizes = append(sizes, b.store.Layers.DiskUsage(name))
	}
	return sizes
}

// layersToKeep says how many of the lowest layers of a stack that is too deep stay, while the rest are merged into one.
// A layer joins the merge if it is no larger than those above it together, so a large one is not written
// and pushed again and again. The base's layers, which other images share, stay unless they are very many.
func layersToKeep(sizes []int64, inBase int) int {
	keep := maxLayers - 1
	var merged int64
	for _, size := range sizes[keep:] {
		merged += size
	}
	for keep > min(inBase, maxLayers/2) && sizes[keep-1] <= merged {
		keep--
		merged += sizes[keep]
	}
	return keep
}

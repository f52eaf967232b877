package gc

import (
	"context"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
)

// Kind is a sort of thing that takes space.
type Kind string

// The kinds.
const (
	KindImage      Kind = "image"
	KindVM         Kind = "vm"
	KindSnapshot   Kind = "snapshot"    // named VM:TAG; also counted in its VM
	KindRAM        Kind = "ram"         // a suspended VM's; also counted in that VM
	KindBuildCache Kind = "build-cache" // the finished steps of builds
	KindLoaders    Kind = "loaders"
	KindFailures   Kind = "failures" // screenshots and logs of boots that never answered
	KindGarbage    Kind = "garbage"  // what gc removes, paused downloads included
)

// Use is the space that one thing takes on disk.
type Use struct {
	Kind  Kind   `json:"type" jsonschema:"what sort of thing it is; a snapshot and saved RAM are also counted in their VM"`
	Name  string `json:"name" jsonschema:"the name of the image or the VM, or VM:TAG for a snapshot; empty for the other types"`
	Size  int64  `json:"size" jsonschema:"its bytes on disk, with all that it shares"`
	Frees int64  `json:"frees" jsonschema:"the bytes that are freed if it alone is removed"`
}

// Usage is what takes the space in a state directory.
type Usage struct {
	Items []Use `json:"items" jsonschema:"what takes space; their sizes overlap where they share layers"`
	Total int64 `json:"total" jsonschema:"the bytes on disk of everything, with shared layers counted once"`
}

// item is an image, a VM or a part of a VM, with the files that it refers to.
type item struct {
	Use
	files []layer.Name
}

// Measure returns the space that everything takes.
func Measure(ctx context.Context, s *store.Store) (Usage, error) {
	usage := Usage{Items: []Use{}}
	items, references, err := listItems(ctx, s)
	if err != nil {
		return usage, err
	}
	sizes := map[layer.Name]int64{}
	for name := range references {
		sizes[name] = s.Layers.DiskUsage(name)
	}
	for _, it := range items {
		for name, ownReferences := range count(it.files) {
			it.Size += sizes[name]
			if references[name] == ownReferences {
				it.Frees += sizes[name]
			}
		}
		usage.Items = append(usage.Items, it.Use)
	}
	garbage, err := Collect(ctx, s, Options{DryRun: true})
	if err != nil {
		event.Warnf(ctx, "not everything is counted: %v", err)
	}
	failures := contentSize(s.Dir.Failures())
	usage.Items = append(usage.Items, slices.DeleteFunc([]Use{
		{Kind: KindLoaders, Size: contentSize(s.Dir.Loaders())},
		{Kind: KindFailures, Size: failures, Frees: failures},
		{Kind: KindGarbage, Size: garbage.Freed, Frees: garbage.Freed},
	}, func(use Use) bool { return use.Size == 0 })...)
	for _, folder := range append(s.Dir.Folders(), s.Dir.BuildCache(), s.Dir.Downloads()) {
		usage.Total += contentSize(folder)
	}
	return usage, nil
}

// listItems returns the items, and the number of references to each file. Those of a
// VM's snapshots and RAM are counted once, as the VM's.
func listItems(ctx context.Context, s *store.Store) ([]item, map[layer.Name]int, error) {
	images, err := s.Images.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	var items []item
	var named []layer.Name
	for _, image := range images {
		items = append(items, item{Use{Kind: KindImage, Name: image.Name}, image.Files()})
		named = append(named, image.Files()...)
	}
	records, _ := s.Records() // the dry run of Collect reports a damaged record
	for _, r := range records {
		own := state.DiskUsage(string(s.Dir.Machine(r.Name)))
		items = append(items, item{Use{Kind: KindVM, Name: r.Name, Size: own, Frees: own}, r.Files()})
		named = append(named, r.Files()...)
		for _, snapshot := range r.Snapshots {
			items = append(items, item{Use{Kind: KindSnapshot, Name: r.Name + ":" + snapshot.Tag}, snapshot.Disks.Files()})
		}
		if r.Saved != nil {
			items = append(items, item{Use{Kind: KindRAM, Name: r.Name}, r.Saved.Files()})
		}
	}
	cached, err := s.Images.CachedFiles()
	if len(cached) > 0 {
		own := contentSize(s.Dir.BuildCache())
		items = append(items, item{Use{Kind: KindBuildCache, Size: own, Frees: own}, cached})
		named = append(named, cached...)
	}
	return items, count(named), err
}

func count(files []layer.Name) map[layer.Name]int {
	counts := map[layer.Name]int{}
	for _, name := range files {
		counts[name]++
	}
	return counts
}

func contentSize(folder string) (total int64) {
	names, _ := state.Names(folder)
	for _, name := range names {
		total += state.DiskUsage(filepath.Join(folder, name))
	}
	return total
}

// Package gc looks across VMs and images: what can go, what uses the space, and what is damaged.
package gc

import (
	"context"
	"errors"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/cleanup"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
)

// Report is what a collection removed, or would remove.
type Report struct {
	Removed []state.Garbage `json:"removed" jsonschema:"what was removed, or in a dry run would be"`
	Freed   int64           `json:"freed" jsonschema:"the bytes on disk of all that together"`
}

// Options adjust a collection. The zero value is the usual one.
type Options struct {
	DryRun     bool // only report what would go
	BuildCache bool // remove every cached step, and not only those that have expired
}

// Collect removes what nothing needs. It is safe beside any other command. One part's
// failure does not stop the others, so there is a report with an error too.
func Collect(ctx context.Context, s *store.Store, o Options) (Report, error) {
	report := Report{Removed: []state.Garbage{}}
	if !s.Dir.Exists() {
		return report, nil
	}
	if err := s.Dir.Init(); err != nil {
		return report, err
	}
	sweeps := []func(dryRun bool) ([]state.Garbage, error){
		func(dryRun bool) ([]state.Garbage, error) { return cleanup.Sweep(ctx, s, dryRun) },
		func(bool) ([]state.Garbage, error) { return sweepLayers(s, o) },
		func(dryRun bool) ([]state.Garbage, error) { return s.Loaders.Sweep(usedLoaders(s), dryRun) },
		s.Downloads.Sweep,
		func(dryRun bool) ([]state.Garbage, error) { return power.Capacity(s).Sweep(ctx, dryRun) },
		func(dryRun bool) ([]state.Garbage, error) { return s.Images.Sweep(report.Removed, dryRun) },
		s.Dir.SweepTemporary,
	}
	var first error // later errors mostly have the same cause
	for _, sweep := range sweeps {
		swept, err := sweep(o.DryRun)
		for _, garbage := range swept {
			report.Removed = append(report.Removed, garbage)
			report.Freed += garbage.Size
		}
		if first == nil {
			first = err
		}
		if ctx.Err() != nil {
			return report, errors.Join(first, context.Cause(ctx))
		}
	}
	return report, first
}

// sweepLayers sweeps the build cache, and then the layers.
func sweepLayers(s *store.Store, o Options) ([]state.Garbage, error) {
	steps, cached, err := s.Images.SweepSteps(o.BuildCache, o.DryRun)
	if err != nil {
		return steps, err
	}
	layers := s.Layers
	if o.DryRun { // the swept steps are still there, and must not count
		layers = layer.NewStore(s.Dir, func() ([]layer.Name, error) {
			roots, err := s.RootsWithoutCache()
			return append(roots, cached...), err
		})
		layers.Unfinished = s.Downloads
	}
	all, err := layers.List()
	if err != nil {
		return steps, err
	}
	swept, err := layers.Sweep(all, o.DryRun)
	return append(steps, swept...), err
}

func usedLoaders(s *store.Store) func() ([]opencore.Loader, error) {
	return func() (used []opencore.Loader, err error) {
		records, err := s.CompleteRecords()
		for _, record := range records {
			used = append(used, record.Hardware.Loader)
		}
		return used, err
	}
}

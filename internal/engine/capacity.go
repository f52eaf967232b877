package engine

import (
	"context"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/vm/power"
)

// Limits returns what all running VMs together may take.
func (e *Engine) Limits() (capacity.Limits, error) { return power.Capacity(e.store).Limits() }

// SetLimits changes the host's limits. It ends no VM.
func (e *Engine) SetLimits(ctx context.Context, change capacity.Change) error {
	return power.Capacity(e.store).SetLimits(ctx, change)
}

// Capacity returns the host's limits, the VMs that have places, and those that wait.
func (e *Engine) Capacity() (capacity.Occupancy, error) { return power.Capacity(e.store).Occupancy() }

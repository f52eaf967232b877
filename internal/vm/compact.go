package vm

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"syscall"

	"cocoon-macos/internal/layer"
)

// Compact merges those layers of a stopped VM that no snapshot or clone needs apart.
func (m *Manager) Compact(ctx context.Context, name string) error {
	h, err := m.hold(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	if err := h.requireOff("compact it"); err != nil {
		return err
	}
	if err := h.halt(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	// While the VM is held, nobody can come to share a layer that only it has.
	shared, err := h.sharedLayers()
	if err != nil {
		return err
	}
	before := len(h.Disks[systemIndex].Layers)
	for {
		run, children := h.mergeable(shared)
		if run == nil {
			break
		}
		if err := h.merge(ctx, run, children); err != nil {
			return err
		}
	}
	slog.Info(fmt.Sprintf("layers in the system disk of vm %q: %d, from %d", name, len(h.Disks[systemIndex].Layers), before))
	return nil
}

// sharedLayers returns the layers that another VM, or work in progress, has.
func (h *held) sharedLayers() (map[layer.Name]bool, error) {
	shared := map[layer.Name]bool{}
	return shared, h.m.Dir.Exclusively(func() error {
		leased, err := h.m.Dir.Leased()
		if err != nil {
			return err
		}
		for _, name := range leased {
			shared[layer.Name(name)] = true
		}
		records, err := h.m.Records()
		if err != nil {
			return fmt.Errorf("cannot tell which layers are shared, since %w", err)
		}
		for _, other := range records {
			for _, name := range other.Files() {
				shared[name] = shared[name] || other.Name != h.Name
			}
		}
		return nil
	})
}

// mergeable finds a run of two or more layers that can become one, and the layers on top of it.
// The stacks form trees; a layer stays apart from its child where a stack ends or a tree forks.
func (r Record) mergeable(shared map[layer.Name]bool) (run layer.Stack, children []layer.Name) {
	above, ends := map[layer.Name][]layer.Name{}, map[layer.Name]bool{}
	for _, stack := range r.Stacks() {
		ends[stack.Top()] = true
		for i := 1; i < len(stack); i++ {
			if !slices.Contains(above[stack[i-1]], stack[i]) {
				above[stack[i-1]] = append(above[stack[i-1]], stack[i])
			}
		}
	}
	joinsChild := func(name layer.Name) bool {
		return !name.IsImage() && !shared[name] && !ends[name] && len(above[name]) == 1
	}
	for _, stack := range r.Stacks() {
		if first := slices.IndexFunc(stack, joinsChild); first >= 0 {
			last := first
			for joinsChild(stack[last]) {
				last++
			}
			return stack[first : last+1], above[stack[last]]
		}
	}
	return nil, nil
}

// merge writes the run into its lowest layer. Every stack shows the same at each step.
func (h *held) merge(ctx context.Context, run layer.Stack, children []layer.Name) error {
	if err := h.m.Layers.MergeDown(ctx, run); err != nil {
		return err
	}
	for _, child := range children {
		if err := h.m.Layers.Reparent(ctx, child, run[0]); err != nil {
			return err
		}
	}
	without := func(disks Disks) Disks {
		disks = slices.Clone(disks)
		for i := range disks {
			disks[i].Layers = slices.DeleteFunc(slices.Clone(disks[i].Layers), func(name layer.Name) bool { return slices.Contains(run[1:], name) })
		}
		return disks
	}
	next := h.Record
	next.Disks, next.Snapshots = without(next.Disks), slices.Clone(next.Snapshots)
	for i := range next.Snapshots {
		next.Snapshots[i].Disks = without(next.Snapshots[i].Disks)
	}
	return h.replace(next)
}

package disk

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
)

// Compact merges those layers of a stopped VM that no snapshot or clone needs apart.
func Compact(ctx context.Context, s *store.Store, name string) error {
	if err := s.AwaitDownloads(ctx, name); err != nil {
		return err
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	if err := vm.RequireStopped("compact it"); err != nil {
		return err
	}
	if err := power.Halt(ctx, vm, syscall.SIGKILL); err != nil {
		return err
	}
	if err := s.CheckDisks(vm.Record); err != nil {
		return err
	}
	// While the VM is locked, nobody can come to share a layer that only it has.
	shared, err := sharedLayers(s, name)
	if err != nil {
		return err
	}
	before := len(vm.Disks[store.SystemIndex].Layers)
	for {
		adjacent, children := findMergeable(vm.Stacks(), shared)
		if adjacent == nil {
			break
		}
		if err := merge(ctx, vm, adjacent, children); err != nil {
			return err
		}
	}
	event.Noticef(ctx, "layers in the system disk of vm %q: %d, from %d", name, len(vm.Disks[store.SystemIndex].Layers), before)
	return nil
}

// sharedLayers returns the layers that work in progress has, or any VM but the named one.
func sharedLayers(s *store.Store, name string) (map[layer.Name]bool, error) {
	shared := map[layer.Name]bool{}
	err := s.Dir.Exclusively(func() error {
		leased, err := s.Dir.Leased()
		if err != nil {
			return err
		}
		for _, file := range leased {
			shared[layer.Name(file)] = true
		}
		records, err := s.CompleteRecords()
		if err != nil {
			return fmt.Errorf("cannot tell which layers are shared, since %w", err)
		}
		for _, other := range records {
			if other.Name == name {
				continue
			}
			for _, file := range other.Files() {
				shared[file] = true
			}
		}
		return nil
	})
	return shared, err
}

// findMergeable finds two or more adjacent layers that can become one, and the layers directly on top of them.
// The stacks form trees. A layer stays apart from its child where a stack ends or a tree forks.
func findMergeable(stacks []layer.Stack, shared map[layer.Name]bool) (adjacent layer.Stack, children []layer.Name) {
	childrenOf := map[layer.Name][]layer.Name{}
	endsStack := map[layer.Name]bool{}
	for _, stack := range stacks {
		endsStack[stack.Top()] = true
		for i := 1; i < len(stack); i++ {
			parent, child := stack[i-1], stack[i]
			if !slices.Contains(childrenOf[parent], child) {
				childrenOf[parent] = append(childrenOf[parent], child)
			}
		}
	}
	joinsChild := func(name layer.Name) bool {
		return !name.IsImage() && !shared[name] && !endsStack[name] && len(childrenOf[name]) == 1
	}
	for _, stack := range stacks {
		first := slices.IndexFunc(stack, joinsChild)
		if first < 0 {
			continue
		}
		last := first
		for joinsChild(stack[last]) {
			last++
		}
		return stack[first : last+1], childrenOf[stack[last]]
	}
	return nil, nil
}

// merge writes adjacent layers into the lowest one. The upper ones stay in the stack until
// the record is updated, so a kill changes nothing that the guest sees.
func merge(ctx context.Context, vm *store.Locked, adjacent layer.Stack, children []layer.Name) error {
	if err := vm.Store.Layers.MergeDown(ctx, adjacent); err != nil {
		return err
	}
	for _, child := range children {
		if err := vm.Store.Layers.Reparent(ctx, child, adjacent[0]); err != nil {
			return err
		}
	}
	merged := adjacent[1:]
	next := vm.Record
	next.Disks = withoutLayers(next.Disks, merged)
	next.Snapshots = slices.Clone(next.Snapshots)
	for i := range next.Snapshots {
		next.Snapshots[i].Disks = withoutLayers(next.Snapshots[i].Disks, merged)
	}
	return vm.SaveAndFree(ctx, next)
}

func withoutLayers(disks store.Disks, unwanted []layer.Name) store.Disks {
	disks = slices.Clone(disks)
	for i := range disks {
		disks[i].Layers = slices.DeleteFunc(slices.Clone(disks[i].Layers), func(name layer.Name) bool { return slices.Contains(unwanted, name) })
	}
	return disks
}

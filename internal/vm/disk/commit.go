package disk

import (
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
)

// Commit stores a VM's system disk as the image ref: its image's layers, and one more with all that changed.
func Commit(ctx context.Context, s *store.Store, name, ref string) (image.Image, error) {
	return commit(ctx, s, name, ref, s.Images.Put)
}

// CommitNew is Commit that fails with image.ErrNameTaken rather than take the name from another image.
func CommitNew(ctx context.Context, s *store.Store, name, ref string) (image.Image, error) {
	return commit(ctx, s, name, ref, s.Images.PutNew)
}

type putImage func(ctx context.Context, ref string, layers layer.Stack) (image.Image, error)

func commit(ctx context.Context, s *store.Store, name, ref string, put putImage) (committed image.Image, err error) {
	if err := image.CheckName(ref); err != nil {
		return image.Image{}, err
	}
	err = withSystemDisk(ctx, s, name, func(work *layer.Work, disk store.Disk) error {
		stack, err := work.Commit(ctx, disk.Layers, disk.Size)
		if err != nil {
			return err
		}
		committed, err = put(ctx, ref, stack)
		return err
	})
	return committed, err
}

// Export pushes a VM's system disk to ref as one flat qcow2, and stores that as localName if given.
func Export(ctx context.Context, s *store.Store, name, ref, localName string, o image.PushOptions) (pushed image.Pushed, err error) {
	if err := image.CheckRemote(ref); err != nil {
		return image.Pushed{}, err
	}
	if localName != "" {
		if err := image.CheckName(localName); err != nil {
			return image.Pushed{}, err
		}
	}
	err = withSystemDisk(ctx, s, name, func(work *layer.Work, disk store.Disk) error {
		top, err := work.Overlay(disk.Layers.Top(), disk.Size) // the disk may have grown past its layers
		if err != nil {
			return err
		}
		pushed, err = s.Images.Export(ctx, work, disk.Layers.With(top), ref, localName, o)
		return err
	})
	return pushed, err
}

// withSystemDisk calls use with the system disk as it is now. The VM is free for other commands meanwhile.
func withSystemDisk(ctx context.Context, s *store.Store, name string, use func(*layer.Work, store.Disk) error) error {
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	if vm.Running() || vm.Saved != nil {
		event.Warnf(ctx, "vm %q is not shut down, so its disk is taken by a live snapshot; a stopped VM gives a cleaner image", name)
	}
	work, err := s.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	if !vm.Running() && vm.Disks.Depth() >= layer.MaxDepth { // no room for a new top, so the VM stays locked
		return use(work, vm.Disks[store.SystemIndex])
	}
	frozen, err := Freeze(ctx, vm)
	if err != nil {
		return err
	}
	system := frozen[store.SystemIndex]
	if err := work.Keep(system.Layers...); err != nil {
		return err
	}
	vm.Unlock()
	return use(work, system)
}

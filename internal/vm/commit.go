package vm

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
)

// Commit stores a VM's system disk as the image ref: its image's layers, and one more with all that changed.
func (m *Manager) Commit(ctx context.Context, name, ref string) (committed image.Image, err error) {
	if err := image.CheckName(ref); err != nil {
		return image.Image{}, err
	}
	err = m.withSystemDisk(ctx, name, func(work *layer.Work, disk Disk) error {
		stack, err := work.Commit(ctx, disk.Layers, disk.Size)
		if err != nil {
			return err
		}
		committed, err = m.Images.Put(ref, stack)
		return err
	})
	return committed, err
}

// Export pushes a VM's system disk to ref as one flat qcow2, and stores that as localName if given.
func (m *Manager) Export(ctx context.Context, name, ref, localName string, o image.PushOptions) (pushed digest.Digest, err error) {
	if err = image.CheckRemote(ref); err == nil && localName != "" {
		err = image.CheckName(localName)
	}
	if err != nil {
		return "", err
	}
	err = m.withSystemDisk(ctx, name, func(work *layer.Work, disk Disk) error {
		top, err := work.Overlay(disk.Layers.Top(), disk.Size) // the disk may have grown past its layers
		if err != nil {
			return err
		}
		pushed, err = m.Images.Export(ctx, work, disk.Layers.With(top), ref, localName, o)
		return err
	})
	return pushed, err
}

// withSystemDisk lends use the system disk as it is now. The VM is free for other commands meanwhile.
func (m *Manager) withSystemDisk(ctx context.Context, name string, use func(*layer.Work, Disk) error) error {
	h, err := m.hold(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	if h.running() || h.Saved != nil {
		slog.Warn(fmt.Sprintf("vm %q is not shut down, so its disk is taken by a live snapshot; a stopped VM gives a cleaner image", name))
	}
	work, err := m.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End()
	if !h.running() && h.Disks.depth() >= layer.MaxDepth { // no room for a new top, so the VM stays held
		return use(work, h.Disks[systemIndex])
	}
	frozen, err := h.freeze(ctx)
	if err != nil {
		return err
	}
	if err := work.Keep(frozen[systemIndex].Layers...); err != nil {
		return err
	}
	h.release()
	return use(work, frozen[systemIndex])
}

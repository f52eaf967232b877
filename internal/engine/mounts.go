package engine

import (
	"context"
	"slices"

	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// WithShares returns the same Engine for callers whose mounts name these shares, and never a path.
func (e *Engine) WithShares(shares mount.Shares) *Engine {
	sharing := *e
	sharing.shares = &shares
	return &sharing
}

// resolveMount finds the folder that the host's side of a mount stands for: a path if the caller may name one, or else a share.
func (e *Engine) resolveMount(m mount.Mount) (resolved mount.Mount, err error) {
	switch {
	case e.shares != nil:
		resolved, err = e.shares.Resolve(m)
	case e.hostFiles:
		resolved = m
		resolved.Host, err = mount.Resolve(m.Host)
	default:
		resolved, err = mount.Shares{}.Resolve(m)
	}
	if err == nil {
		err = resolved.CheckSpares(e.store.Dir.Root())
	}
	if err != nil {
		return mount.Mount{}, vocab.About(spec.Mounts.Name, vocab.Errorf("%s: %w", spec.Mounts.Name, err))
	}
	return resolved, nil
}

// admit returns a change with the folders of its mounts found. It refuses one that names what the caller may not.
func (e *Engine) admit(change spec.Change) (spec.Change, error) {
	mounts, given := spec.Mounts.In(change)
	if !given {
		return change, e.checkHostFiles(change)
	}
	mounts = slices.Clone(mounts)
	for i := range mounts {
		var err error
		if mounts[i], err = e.resolveMount(mounts[i]); err != nil {
			return change, err
		}
	}
	if err := e.checkHostFiles(change); err != nil {
		return change, err
	}
	spec.Mounts.Set(&change, mounts)
	return change, nil
}

// Mount adds a mount to a VM. A running guest has it when this returns.
func (e *Engine) Mount(ctx context.Context, name string, m mount.Mount) (spec.Status, error) {
	m, err := e.resolveMount(m)
	if err != nil {
		return spec.Status{}, err
	}
	return provision.Mount(ctx, e.store, name, m)
}

// Unmount takes from a VM the mount on one of the guest's folders. With force, the guest need not let go of it.
func (e *Engine) Unmount(ctx context.Context, name, guestFolder string, force bool) (spec.Status, error) {
	return provision.Unmount(ctx, e.store, name, guestFolder, force)
}

// FlushMounts has a guest write out what it has cached of its mounts. It is for a VM that is about to be removed.
func (e *Engine) FlushMounts(ctx context.Context, name string) error {
	return access.FlushMounts(ctx, e.store, name, nil)
}

package engine

import (
	"context"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/disk"
)

// TakeSnapshot takes a snapshot and returns its tag, which is generated if empty.
func (e *Engine) TakeSnapshot(ctx context.Context, name, tag string) (string, error) {
	return disk.TakeSnapshot(ctx, e.store, name, tag)
}

// DeleteSnapshot forgets a snapshot.
func (e *Engine) DeleteSnapshot(ctx context.Context, name, tag string) error {
	return disk.DeleteSnapshot(ctx, e.store, name, tag)
}

// ListSnapshots lists a VM's snapshots, oldest first.
func (e *Engine) ListSnapshots(name string) ([]disk.SnapshotInfo, error) {
	return disk.ListSnapshots(e.store, name)
}

// DeleteSnapshotTakenAt is DeleteSnapshot that spares a snapshot that was not taken at created, unless that is zero.
func (e *Engine) DeleteSnapshotTakenAt(ctx context.Context, name, tag string, created time.Time) error {
	return disk.DeleteSnapshotTakenAt(ctx, e.store, name, tag, created)
}

// Restore puts a VM's disks back as a snapshot has them, and returns its tag.
func (e *Engine) Restore(ctx context.Context, name string, o disk.RestoreOptions) (string, error) {
	o.VNC = e.defaults.vnc(o.VNC)
	return disk.Restore(ctx, e.store, name, o)
}

// Compact merges those layers of a stopped VM that nothing needs apart.
func (e *Engine) Compact(ctx context.Context, name string) error {
	return disk.Compact(ctx, e.store, name)
}

// Commit stores a VM's system disk as the image ref.
func (e *Engine) Commit(ctx context.Context, name, ref string, o disk.CommitOptions) (image.Image, error) {
	return disk.Commit(ctx, e.store, name, ref, o)
}

// Export pushes a VM's system disk to ref as one flat qcow2, and stores that as localName if given.
func (e *Engine) Export(ctx context.Context, name, ref, localName string, o image.PushOptions) (image.Pushed, error) {
	o.Progress = event.Reporter(ctx)
	return disk.Export(ctx, e.store, name, ref, localName, o)
}

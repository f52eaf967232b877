package disk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

const maxSnapshots = 1000

// SnapshotInfo is a snapshot as the fronts show it.
type SnapshotInfo struct {
	Tag      string    `json:"tag" jsonschema:"the snapshot's name within its VM"`
	Created  time.Time `json:"created" jsonschema:"when it was taken"`
	Live     bool      `json:"live" jsonschema:"the guest was running or suspended, not shut down"`
	Unsynced bool      `json:"unsynced" jsonschema:"the guest did not write out its caches first"`
	Storage  int64     `json:"storage" jsonschema:"the system disk's size as the guest sees it, in bytes"`
	Layers   int       `json:"layers" jsonschema:"how many layers the system disk has in it"`
}

// TakeSnapshot takes a snapshot of a VM in any state, and returns its tag, which is generated if empty.
func TakeSnapshot(ctx context.Context, s *store.Store, name, tag string) (string, error) {
	if tag != "" {
		if err := spec.CheckName("tag", tag); err != nil {
			return "", vocab.About(vocab.Tag, err)
		}
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return "", err
	}
	defer vm.Unlock()
	snapshot := store.Snapshot{Tag: tag, Created: time.Now().UTC(), Live: vm.Running() || vm.Saved != nil}
	if tag == "" {
		snapshot.Tag = generateTag(vm.Record, snapshot.Created)
	}
	switch {
	case hasSnapshot(vm.Record, snapshot.Tag):
		return "", fault.Conflict.Errorf("vm %q already has a snapshot %q; delete it first or pick another %s", name, tag, vocab.Tag)
	case len(vm.Snapshots) >= maxSnapshots:
		return "", fault.Conflict.Errorf("vm %q has reached the limit of %d snapshots; delete some", name, maxSnapshots)
	}
	if err := s.CheckDisks(vm.Record); err != nil {
		return "", err
	}
	unsynced := vm.Saved != nil // a suspended guest's caches are in its RAM, which a snapshot lacks
	if vm.Running() {
		unsynced = !syncGuest(ctx, vm)
	}
	if snapshot.Disks, err = freezeAsIs(ctx, vm); err != nil {
		return "", err
	}
	if unsynced {
		if err := vm.MarkUnsynced(snapshot); err != nil {
			return "", err
		}
	}
	next := vm.Record
	next.Snapshots = append(slices.Clip(next.Snapshots), snapshot)
	if err := vm.Save(next); err != nil {
		return "", err
	}
	WarnIfDeep(ctx, vm.Record)
	return snapshot.Tag, nil
}

func hasSnapshot(r store.Record, tag string) bool {
	return slices.ContainsFunc(r.Snapshots, func(s store.Snapshot) bool { return s.Tag == tag })
}

func generateTag(r store.Record, now time.Time) string {
	stem := now.Format("snap-20060102-150405")
	tag := stem
	for n := 2; hasSnapshot(r, tag); n++ {
		tag = fmt.Sprintf("%s-%d", stem, n)
	}
	return tag
}

// findSnapshot is FindSnapshot that refuses a snapshot that was not taken at created, unless that is zero.
func findSnapshot(vm *store.Locked, tag string, created time.Time) (store.Snapshot, error) {
	snapshot, err := vm.FindSnapshot(tag)
	if err == nil && !created.IsZero() && !created.Equal(snapshot.Created) {
		return store.Snapshot{}, fault.Conflict.Errorf("another snapshot of vm %q has taken the tag %q meanwhile, so nothing was done", vm.Name, snapshot.Tag)
	}
	return snapshot, err
}

// DeleteSnapshot forgets a snapshot, and frees the layers that only it needed.
func DeleteSnapshot(ctx context.Context, s *store.Store, name, tag string) error {
	return DeleteSnapshotTakenAt(ctx, s, name, tag, time.Time{})
}

// DeleteSnapshotTakenAt is DeleteSnapshot that spares a snapshot that was not taken at created, unless that is zero.
func DeleteSnapshotTakenAt(ctx context.Context, s *store.Store, name, tag string, created time.Time) error {
	if tag == "" {
		return fault.Invalid.Errorf("name the snapshot to delete with %s", vocab.Tag)
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	if _, err := findSnapshot(vm, tag, created); err != nil {
		return err
	}
	next := vm.Record
	next.Snapshots = slices.DeleteFunc(slices.Clone(next.Snapshots), func(s store.Snapshot) bool { return s.Tag == tag })
	return vm.SaveAndFree(ctx, next)
}

// ListSnapshots lists a VM's snapshots, oldest first.
func ListSnapshots(s *store.Store, name string) ([]SnapshotInfo, error) {
	record, err := s.Read(name)
	if err != nil {
		return nil, err
	}
	list := []SnapshotInfo{}
	unsynced := s.UnsyncedTags(record)
	for _, snapshot := range record.Snapshots {
		system := snapshot.Disks[store.SystemIndex]
		list = append(list, SnapshotInfo{
			Tag: snapshot.Tag, Created: snapshot.Created, Live: snapshot.Live, Unsynced: slices.Contains(unsynced, snapshot.Tag),
			Storage: system.Size, Layers: len(system.Layers),
		})
	}
	return list, nil
}

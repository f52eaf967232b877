package vm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cocoon-macos/internal/fault"
)

const maxSnapshots = 1000

// Snapshot is a VM's disks and NVRAM at one instant.
type Snapshot struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	Live    bool      `json:"live,omitempty"` // the guest was not shut down
	Disks   Disks     `json:"disks"`
}

// SnapshotInfo is a snapshot as the CLI and the API show it.
type SnapshotInfo struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	Live    bool      `json:"live"`
	Storage int64     `json:"storage"`
	Layers  int       `json:"layers"` // of the system disk
}

// snapshot finds a snapshot by its tag; "" is the newest.
func (r Record) snapshot(tag string) (Snapshot, error) {
	for _, snapshot := range slices.Backward(r.Snapshots) {
		if snapshot.Tag == tag || tag == "" {
			return snapshot, nil
		}
	}
	if tag == "" {
		return Snapshot{}, fault.NotFound.Errorf("vm %q has no snapshot; take one with `vm snapshot`", r.Name)
	}
	return Snapshot{}, fault.NotFound.Errorf("vm %q has no snapshot %q; `vm snapshots` lists them", r.Name, tag)
}

func (r Record) hasSnapshot(tag string) bool {
	return slices.ContainsFunc(r.Snapshots, func(s Snapshot) bool { return s.Tag == tag })
}

// Snapshot takes a snapshot of a VM in any state, and returns its tag, which is generated if empty.
func (m *Manager) Snapshot(ctx context.Context, name, tag string) (string, error) {
	if err := checkName("tag", tag); tag != "" && err != nil {
		return "", err
	}
	h, err := m.hold(ctx, name)
	if err != nil {
		return "", err
	}
	defer h.release()
	snapshot := Snapshot{Tag: tag, Created: time.Now().UTC(), Live: h.running() || h.Saved != nil}
	if tag == "" {
		stem := snapshot.Created.Format("snap-20060102-150405")
		snapshot.Tag = stem
		for n := 2; h.hasSnapshot(snapshot.Tag); n++ {
			snapshot.Tag = fmt.Sprintf("%s-%d", stem, n)
		}
	}
	switch {
	case h.hasSnapshot(snapshot.Tag):
		return "", fault.Conflict.Errorf("vm %q already has a snapshot %q; delete it first or pick another --tag", name, tag)
	case len(h.Snapshots) >= maxSnapshots:
		return "", fault.Conflict.Errorf("vm %q has reached the limit of %d snapshots; delete some", name, maxSnapshots)
	}
	if snapshot.Disks, err = h.freeze(ctx); err != nil {
		return "", err
	}
	next := h.Record
	next.Snapshots = append(slices.Clip(next.Snapshots), snapshot)
	if err := h.save(next); err != nil {
		return "", err
	}
	h.warnIfDeep()
	return snapshot.Tag, nil
}

// DeleteSnapshot forgets a snapshot, and frees the layers that only it needed.
func (m *Manager) DeleteSnapshot(ctx context.Context, name, tag string) error {
	if tag == "" {
		return fault.Invalid.Errorf("name the snapshot to delete with --tag")
	}
	h, err := m.hold(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	if _, err := h.snapshot(tag); err != nil {
		return err
	}
	next := h.Record
	next.Snapshots = slices.DeleteFunc(slices.Clone(next.Snapshots), func(s Snapshot) bool { return s.Tag == tag })
	return h.replace(next)
}

// Snapshots lists a VM's snapshots, oldest first.
func (m *Manager) Snapshots(name string) ([]SnapshotInfo, error) {
	record, err := m.read(name)
	if err != nil {
		return nil, err
	}
	list := []SnapshotInfo{}
	for _, s := range record.Snapshots {
		system := s.Disks[systemIndex]
		list = append(list, SnapshotInfo{Tag: s.Tag, Created: s.Created, Live: s.Live, Storage: system.Size, Layers: len(system.Layers)})
	}
	return list, nil
}

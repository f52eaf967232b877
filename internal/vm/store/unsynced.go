package store

import (
	"slices"
	"time"

	"cocoon-macos/internal/state"
)

const unsyncedVersion = 1

// unsyncedFile lists the snapshots before which the guest did not write out its caches. It is apart from
// the record, since a server of an earlier release would neither start nor remove a VM with an unknown field.
type unsyncedFile struct {
	Version int `json:"version"`
	// Created tells the snapshots apart, as a tag can be used again.
	Created []time.Time `json:"created"`
}

// unsynced returns those of a record's snapshots that are marked. An unreadable file marks none.
func (s *Store) unsynced(r Record) []Snapshot {
	if !slices.ContainsFunc(r.Snapshots, func(snapshot Snapshot) bool { return snapshot.Live }) {
		return nil
	}
	file, _ := state.ReadRecord[unsyncedFile](s.Dir.Machine(r.Name).Path(state.Unsynced), unsyncedVersion)
	return slices.DeleteFunc(slices.Clone(r.Snapshots), func(snapshot Snapshot) bool {
		return !slices.ContainsFunc(file.Created, snapshot.Created.Equal)
	})
}

// UnsyncedTags lists the snapshots before which the guest did not write out its caches.
func (s *Store) UnsyncedTags(r Record) []string {
	tags := []string{}
	for _, snapshot := range s.unsynced(r) {
		tags = append(tags, snapshot.Tag)
	}
	return tags
}

// MarkUnsynced is called before the record gets the snapshot, so that a kill cannot leave it unmarked.
func (vm *Locked) MarkUnsynced(snapshot Snapshot) error {
	file := unsyncedFile{Version: unsyncedVersion}
	for _, marked := range append(vm.Store.unsynced(vm.Record), snapshot) {
		file.Created = append(file.Created, marked.Created)
	}
	return state.WriteRecord(vm.Store.Dir, vm.Folder.Path(state.Unsynced), file)
}

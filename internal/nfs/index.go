//go:build linux

package nfs

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// link is a name in a directory.
type link struct {
	parent fileID
	name   string
}

// links are a file's latest name and, if it has several, the one before. With that one, removing a
// hard link that was just made does not lose the file.
type links [2]link

// linksOverhead is about what a map spends on one entry, besides the names.
const linksOverhead = 128

// index remembers where files were seen, in bounded memory. It has the names of the files in recent
// use, and the directories of far more.
type index struct {
	root fileID

	mutex sync.Mutex
	table table
	// When recent is full it becomes older. A name that is used moves back to recent.
	recent, older map[fileID]links
	recentBytes   int
	// Until then, a file that the latest search did not see counts as deleted.
	searchValidUntil time.Time
}

func (x *index) linksOf(id fileID) (links, bool) {
	known, found := x.recent[id]
	if found {
		return known, true
	}
	known, found = x.older[id]
	if found {
		x.setLinks(id, known)
	}
	return known, found
}

func (x *index) setLinks(id fileID, known links) {
	if x.recent == nil || x.recentBytes > maxNameBytes {
		x.older, x.recent, x.recentBytes = x.recent, map[fileID]links{}, 0
	}
	previous, found := x.recent[id]
	if !found {
		x.recentBytes += linksOverhead
	}
	x.recentBytes += len(known[0].name) + len(known[1].name) - len(previous[0].name) - len(previous[1].name)
	x.recent[id] = known
}

// paths returns the paths from the root at which a file is expected.
func (x *index) paths(id fileID) []string {
	if id == x.root {
		return []string{"."}
	}
	x.mutex.Lock()
	defer x.mutex.Unlock()
	known, _ := x.linksOf(id)
	var paths []string
	for _, last := range known {
		if path := x.pathOf(last); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// pathOf returns "" if a name on the way is not remembered.
func (x *index) pathOf(step link) string {
	names := make([]string, 0, 16)
	for step.name != "" && len(names) <= maxDepth {
		names = append(names, step.name)
		if step.parent == x.root {
			slices.Reverse(names)
			return strings.Join(names, "/")
		}
		above, _ := x.linksOf(step.parent)
		step = above[0]
	}
	return ""
}

// place returns a file's directory, and its name there if that is remembered.
func (x *index) place(id fileID) (where place, name string, known bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	where, m := x.table.get(id)
	if names, _ := x.linksOf(id); names[0].parent == where.parent {
		name = names[0].name
	}
	return where, name, m != 0 && m&markRemoved == 0
}

func marksFor(isDirectory bool) marks {
	if isDirectory {
		return markDirectory
	}
	return 0
}

// remember records the name of a file that is in use.
func (x *index) remember(file, dir *node, name string, cookie int64) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.table.put(place{file.id, dir.id, cookie}, marksFor(file.isDirectory()))
	latest := links{{dir.id, name}}
	if !file.isDirectory() && file.stat.Nlink > 1 {
		known, _ := x.linksOf(file.id)
		latest[1] = known[0]
		if known[0] == latest[0] {
			latest[1] = known[1]
		}
	}
	x.setLinks(file.id, latest)
}

// note records the place of an entry that was read in passing.
func (x *index) note(dir *node, found entry) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.table.put(place{found.id, dir.id, found.cookie}, marksFor(found.isDirectory))
}

// noteName is note for an entry that is about to be opened.
func (x *index) noteName(dir *node, found entry) {
	x.note(dir, found)
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.setLinks(found.id, links{{dir.id, found.name}})
}

// forget records that the client took a name from a file. The file's attributes are those from after that.
func (x *index) forget(file, dir *node, name string) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if file.stat.Nlink == 0 {
		x.table.put(place{file.id, dir.id, unknownCookie}, markRemoved)
		x.setLinks(file.id, links{})
		return
	}
	known, _ := x.linksOf(file.id)
	switch (link{dir.id, name}) {
	case known[1]:
		x.setLinks(file.id, links{known[0]})
	case known[0]:
		x.setLinks(file.id, links{known[1]})
		if known[1].name != "" {
			x.table.put(place{file.id, known[1].parent, unknownCookie}, 0)
		}
	}
}

// isGone says whether a file is known to have left the folder, so that a search would be in vain.
func (x *index) isGone(id fileID) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	_, m := x.table.get(id)
	if m&markRemoved != 0 {
		return true
	}
	missed := m&markUnseen != 0 || m == 0 && !x.table.displaced
	return missed && time.Now().Before(x.searchValidUntil)
}

func (x *index) beginSearch() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.searchValidUntil = time.Time{}
	x.table.markAllUnseen()
}

// enqueue says whether a directory is new to the search.
func (x *index) enqueue(dir fileID) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	slot, found := x.table.slotOf(dir)
	if !found {
		return true
	}
	isNew := x.table.marks[slot]&markQueued == 0
	x.table.marks[slot] |= markQueued
	return isNew
}

// trustSearch says that the search has seen every file.
func (x *index) trustSearch() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.searchValidUntil = time.Now().Add(searchValidity)
}

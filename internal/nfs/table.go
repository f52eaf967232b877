//go:build linux

package nfs

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	unknownCookie = -1

	firstTableSlots = 6 << 10
	tableGrowth     = 4
	probeLimit      = 512 // slots in which one file may be
)

// place is where in which directory a file was seen.
type place struct {
	id, parent fileID
	cookie     int64
}

// marks describe a slot of the table. An empty slot has none.
type marks uint8

const (
	markUsed      marks = 1 << iota
	markDirectory       // the files below it are found through it
	markUnseen          // not seen since the latest search began
	markQueued          // the latest search has this directory on its list
	markRemoved         // the client removed its last name
)

// table is a hash table of places, with open addressing. A Go map of a million places would take
// twice the memory, and could not be capped. When the table is full, a new place displaces an old one.
type table struct {
	maxSlots  int
	memory    []byte
	places    []place
	marks     []marks
	used      int
	displaced bool // a file that may still exist was dropped
}

func (t *table) release() {
	if t.memory != nil {
		_ = unix.Munmap(t.memory) // fails only for a range that is not mapped
	}
}

// slotOf returns the slot that holds a file, or else the best one to put it in, which is -1 in a table of no slots.
func (t *table) slotOf(id fileID) (slot int, found bool) {
	best := -1
	if len(t.places) == 0 {
		return best, false
	}
	slot = int(scatter(uint64(id)) >> 32 * uint64(len(t.places)) >> 32)
	for range probeLimit {
		if t.marks[slot] != 0 && t.places[slot].id == id {
			return slot, true
		}
		if best < 0 || t.marks[slot].worth() < t.marks[best].worth() {
			best = slot
		}
		if t.marks[slot] == 0 {
			break
		}
		slot++
		if slot == len(t.places) {
			slot = 0
		}
	}
	return best, false
}

// worth orders slots by what is lost when they are overwritten.
func (m marks) worth() int {
	switch {
	case m == 0:
		return 0
	case m&markRemoved != 0:
		return 1
	case m&markUnseen != 0:
		return 2
	case m&markDirectory == 0:
		return 3
	default:
		return 4
	}
}

func (t *table) get(id fileID) (place, marks) {
	slot, found := t.slotOf(id)
	if !found {
		return place{}, 0
	}
	return t.places[slot], t.marks[slot]
}

// put stores a place. If that has no cookie, it keeps the one from the same directory.
func (t *table) put(p place, m marks) {
	if t.used >= len(t.places)/2 && len(t.places) < t.maxSlots {
		t.grow()
	}
	slot, found := t.slotOf(p.id)
	switch {
	case slot < 0:
		t.displaced = true
		return
	case found:
		if m&markDirectory != 0 {
			m |= t.marks[slot] & markQueued
		}
		if p.cookie == unknownCookie && t.places[slot].parent == p.parent {
			p.cookie = t.places[slot].cookie
		}
	case t.marks[slot] == 0:
		t.used++
	case t.marks[slot]&(markRemoved|markUnseen) == 0:
		t.displaced = true
	}
	t.places[slot], t.marks[slot] = p, m|markUsed
}

// grow moves the places to a larger table. Without memory for one, the table stays as it is.
func (t *table) grow() {
	slots := min(max(tableGrowth*len(t.places), firstTableSlots), t.maxSlots)
	placeBytes := slots * int(unsafe.Sizeof(place{}))
	memory, err := allocate(placeBytes + slots)
	if err != nil {
		return
	}
	old := *t
	t.memory, t.used = memory, 0
	t.places = unsafe.Slice((*place)(unsafe.Pointer(&memory[0])), slots)
	t.marks = unsafe.Slice((*marks)(&memory[placeBytes]), slots)
	for slot, m := range old.marks {
		if m != 0 && m&markRemoved == 0 {
			t.put(old.places[slot], m)
		}
	}
	old.release()
}

func (t *table) markAllUnseen() {
	t.displaced = false
	for slot, m := range t.marks {
		if m != 0 {
			t.marks[slot] = m&^markQueued | markUnseen
		}
	}
}

package capacity

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// queueLock is held to issue, grant or cancel a ticket, and to change the limits. Nothing waits while it holds it.
const queueLock = "queue"

// lookouts is how many waiters watch for a free place. The others sleep until they move up, so a long queue costs
// nothing. There are two, so that the queue goes on if a signal has stopped one.
const lookouts = 2

// VM is what asks for a place.
type VM struct {
	Name      string `json:"name" jsonschema:"the VM's name"`
	VMID      string `json:"vmid" jsonschema:"the VM's id"`
	MemoryMiB int64  `json:"memory_mib" jsonschema:"the VM's memory, in MiB"`
}

// RunningVM is a VM whose QEMU runs.
type RunningVM struct {
	VM
	QEMU process.ID
}

// Host is the limits and the queue of one state directory. It keeps no state of its own.
type Host struct {
	Dir state.Dir
	// Running finds the VMs that run, whoever started them.
	Running func() ([]RunningVM, error)
}

// queue is the host at one moment.
type queue struct {
	limits           Limits
	running          []RunningVM
	granted, waiting []ticket // in order of arrival
	dead             []ticket
	taken            places // by vmid
}

func (h Host) readQueue() (*queue, error) {
	limits, err := h.Limits()
	if err != nil {
		return nil, err
	}
	q := &queue{limits: limits, taken: places{}}
	// Tickets are read first. One is given up only once its QEMU runs, so no VM is missed between the two.
	tickets, err := readTickets(h.Dir)
	if err != nil {
		return nil, err
	}
	for _, t := range tickets {
		switch {
		case !t.counts():
			q.dead = append(q.dead, t)
		case t.granted:
			q.granted = append(q.granted, t)
			q.take(t.VM)
		default:
			q.waiting = append(q.waiting, t)
		}
	}
	if q.running, err = h.Running(); err != nil {
		return nil, err
	}
	for _, vm := range q.running {
		q.take(vm.VM)
	}
	return q, nil
}

func (q *queue) take(vm VM) { q.taken[vm.VMID] = max(q.taken[vm.VMID], vm.MemoryMiB) }

// advance grants tickets in order for as long as they fit, whoever owns them. The caller holds the queue's lock.
func (h Host) advance() (*queue, error) {
	q, err := h.readQueue()
	if err != nil {
		return nil, err
	}
	for _, t := range q.dead {
		t.remove()
	}
	due := q.admitInOrder()
	if len(due) == 0 {
		return q, nil
	}
	for _, t := range slices.Concat(due, q.waiting[:min(lookouts, len(q.waiting))]) {
		t.ring()
	}
	for _, t := range due {
		err := os.Rename(t.path(), t.asGranted().path())
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // its owner may just have left
			return nil, err
		}
		q.granted = append(q.granted, t.asGranted())
	}
	return q, nil
}

// admitInOrder takes the tickets whose turn it is from the waiting ones, and counts their places.
func (q *queue) admitInOrder() (due []ticket) {
	var waiting []ticket
	blocked := false
	for _, t := range q.waiting {
		// A second start of one VM takes nothing from anyone.
		held, hasPlace := q.taken[t.VMID]
		needsNothing := hasPlace && held >= t.MemoryMiB
		if needsNothing || !blocked && q.limits.admit(q.taken, t.VMID, t.MemoryMiB) == nil {
			due = append(due, t)
			q.take(t.VM)
			continue
		}
		waiting = append(waiting, t)
		if !q.limits.tooSmallFor(t.MemoryMiB) { // one that can never fit is about to leave
			blocked = true
		}
	}
	q.waiting = waiting
	return due
}

// obstacle says why the waiting ticket at this index has no place.
func (q *queue) obstacle(index int) error {
	t := q.waiting[index]
	if err := q.limits.admit(q.taken, t.VMID, t.MemoryMiB); err != nil {
		return err
	}
	if index == 0 { // only a reading without the lock can meet this
		return errors.New("it is about to get its place")
	}
	return errors.New("earlier starts are waiting, and go first")
}

// events returns waits for all that may give the waiting ticket at this index its place, or make it a lookout.
func (q *queue) events(index int) (waits []func(context.Context) error) {
	for _, ahead := range q.waiting[max(0, index-lookouts):index] {
		waits = append(waits, ahead.awaitEnd)
	}
	if index >= lookouts {
		return waits
	}
	for _, t := range q.granted {
		waits = append(waits, t.awaitEnd)
	}
	for _, vm := range q.running {
		waits = append(waits, vm.QEMU.Wait)
	}
	return waits
}

// Cancel ends every start of the VM with this name that still waits.
func (h Host) Cancel(ctx context.Context, name string) error {
	waitsForName := func(t ticket) bool { return t.Name == name && !t.granted }
	tickets, err := readTickets(h.Dir)
	if err != nil || !slices.ContainsFunc(tickets, waitsForName) {
		return err
	}
	lock, err := h.Dir.Lock(ctx, queueLock)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	for _, t := range tickets {
		if waitsForName(t) {
			t.ring()
			_ = os.Remove(t.path()) // it may have got its place meanwhile
		}
	}
	return nil
}

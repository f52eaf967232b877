package capacity

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/state"
)

const patience = 5 * time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHost has no QEMUs, so a place is taken for as long as its ticket is kept.
func newHost(t *testing.T, limits Limits) Host {
	dir, err := state.Open(t.TempDir())
	check(t, err)
	h := Host{Dir: dir, Running: func() ([]RunningVM, error) { return nil, nil }}
	check(t, h.SetLimits(t.Context(), Change{VMs: &limits.VMs, MemoryMiB: &limits.MemoryMiB}))
	return h
}

// join returns a claim that has its place or its turn.
func join(t *testing.T, h Host, name string, memoryMiB int64) *Place {
	t.Helper()
	place := h.PlaceFor(VM{Name: name, VMID: name, MemoryMiB: memoryMiB})
	if err := place.Take(t.Context()); err != nil && !errors.Is(err, ErrNotNow) {
		t.Fatal(err)
	}
	return place
}

func quiet(ctx context.Context) context.Context { return event.With(ctx, func(event.Event) {}) }

// asleep begins a wait, and returns its outcome's channel once it has found no place.
func asleep(t *testing.T, place *Place) <-chan error {
	waiting := make(chan Wait, 2)
	done := make(chan error, 1)
	go func() {
		err := place.Await(Observe(quiet(t.Context()), func(w Wait) { waiting <- w }), patience)
		done <- err
	}()
	select {
	case <-waiting:
	case err := <-done:
		t.Fatalf("vm %q did not wait: %v", place.vm.Name, err)
	}
	return done
}

// die leaves a ticket as a killed process does.
func die(t *testing.T, place *Place) { check(t, place.pipe.Close()) }

func TestAnyMixOfStartsKeepsTheLimitsAndTheOrder(t *testing.T) {
	limits := Limits{VMs: 3, MemoryMiB: 1000}
	h := newHost(t, limits)
	random := rand.New(rand.NewPCG(1, 2))
	var claims []*Place
	for i := range 100 {
		claims = append(claims, join(t, h, fmt.Sprint(i), 1+random.Int64N(limits.MemoryMiB)))
	}
	var mu sync.Mutex
	held := places{}
	var all sync.WaitGroup
	for _, place := range claims {
		fate := random.IntN(5)
		all.Go(func() {
			if fate == 0 { // it is killed as it waits
				_ = place.pipe.Close()
				return
			}
			defer place.Release()
			if err := place.Await(quiet(t.Context()), patience); err != nil {
				t.Error(err)
				return
			}
			mu.Lock()
			held[place.vm.VMID] = place.vm.MemoryMiB
			total := held.total()
			mu.Unlock()
			if total.VMs > limits.VMs || total.MemoryMiB > limits.MemoryMiB {
				t.Errorf("%+v are taken", total)
			}
			checkNoneOvertaken(t, h, place)
			mu.Lock()
			delete(held, place.vm.VMID)
			mu.Unlock()
		})
	}
	all.Wait()
}

func checkNoneOvertaken(t *testing.T, h Host, granted *Place) {
	lock, err := h.Dir.Lock(t.Context(), queueLock)
	if err != nil {
		t.Error(err)
		return
	}
	defer lock.Unlock()
	q, err := h.readQueue()
	if err != nil || len(q.waiting) > 0 && q.waiting[0].number < granted.ticket.number {
		t.Errorf("vm %q has its place before an earlier one (%v)", granted.vm.Name, err)
	}
}

func TestAStoppedWaiterKeepsItsTurnAndBlocksNoOther(t *testing.T) {
	h := newHost(t, Limits{VMs: 2})
	first, second := join(t, h, "first", 1), join(t, h, "second", 1)
	stopped := join(t, h, "stopped", 1) // it never looks again
	defer stopped.Release()
	next := join(t, h, "next", 1)
	defer next.Release()
	done := asleep(t, next)
	first.Release()
	second.Release()
	check(t, <-done)
	if !stopped.noticeGrant() {
		t.Error("the stopped waiter has lost its turn")
	}
}

func TestAKilledStartKeepsItsPlaceWhileItsSuccessorWorks(t *testing.T) {
	for _, lockName := range []string{state.FinishingLock("killed"), state.MachineLock("killed")} {
		h := newHost(t, Limits{VMs: 1})
		killed := join(t, h, "killed", 1)
		successor, err := h.Dir.Lock(t.Context(), lockName)
		check(t, err)
		die(t, killed)
		next := join(t, h, "next", 1)
		done := asleep(t, next)
		successor.Unlock()
		check(t, <-done)
		next.Release()
	}
}

func TestASecondStartOfOneVMNeedsNoSecondPlace(t *testing.T) {
	h := newHost(t, Limits{VMs: 1})
	for _, name := range []string{"a", "b"} {
		defer join(t, h, name, 1).Release()
	}
	again := join(t, h, "a", 1)
	defer again.Release()
	if !again.ticket.granted {
		t.Error("it waits behind a VM that waits for it")
	}
}

func TestAWaitThatEndsLeavesNoFileOpen(t *testing.T) {
	h := newHost(t, Limits{VMs: 1})
	defer join(t, h, "a", 1).Release()
	openFiles := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		return len(entries)
	}
	before := openFiles()
	for range 10 {
		place := join(t, h, "b", 1)
		if err := place.Await(quiet(t.Context()), time.Millisecond); err == nil {
			t.Fatal("the limit was passed")
		}
		place.Release()
	}
	if after := openFiles(); after > before {
		t.Errorf("%d files are open, and %d were", after, before)
	}
}

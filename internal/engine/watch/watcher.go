// Package watch turns the changes to VMs, images, jobs and limits into events, whichever process made them.
package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/wait"
)

const (
	scanInterval = 500 * time.Millisecond
	// restFactor is how much longer the pause after a scan is than the scan.
	// That way scanning takes at most about a fifth of a core, however many VMs there are.
	restFactor = 4
)

// scan is one reading of the state directory. Its fields are set once done is closed.
type scan struct {
	done chan struct{}
	Inventory
	at  time.Time
	err error
}

// Watcher reads the state directory for all event streams together, and only while one waits.
// It polls: "running" is observed, and no file changes when a QEMU without a supervisor dies.
type Watcher struct {
	engine *engine.Engine
	wanted wait.Signal // a stream waits for the next scan
	hurry  wait.Signal // the pause between scans should end

	mu   sync.Mutex
	next *scan

	images      []image.View
	imagesStamp time.Time // their folder's modification time when they were read; zero if it was too recent to trust
}

// New returns a Watcher, which does nothing until it is Run.
func New(e *engine.Engine) *Watcher {
	return &Watcher{engine: e, wanted: wait.NewSignal(), hurry: wait.NewSignal(), next: &scan{done: make(chan struct{})}}
}

// ScanSoon ends the pause before the next scan.
func (w *Watcher) ScanSoon() { w.hurry.Raise() }

// nextScan returns a scan that has not begun yet.
func (w *Watcher) nextScan() *scan {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted.Raise()
	return w.next
}

// Follow calls send with the inventory, and then with the changes that each scan finds, which may be none.
// It gives only the events that are wanted, and the inventory holds only what would be wanted if it were new.
// A slow caller skips states, and nothing queues up for it. The end of ctx is no error.
func (w *Watcher) Follow(ctx context.Context, wanted func(Event) bool, send func([]Event) error) error {
	sent := &Inventory{}
	next := w.nextScan()
	w.ScanSoon()
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return nil
		case <-next.done:
		}
		if next.err != nil {
			return next.err
		}
		events := slices.DeleteFunc(changes(sent, &next.Inventory), func(e Event) bool { return !wanted(e) })
		if first {
			events = []Event{{Type: "inventory", Inventory: inventoryOf(events)}}
		}
		for i := range events {
			events[i].Time = next.at
		}
		if err := send(events); err != nil {
			return err
		}
		sent = &next.Inventory
		next = w.nextScan()
	}
}

// Run scans for those who Follow, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wanted:
		}
		w.mu.Lock()
		current := w.next
		w.next = &scan{done: make(chan struct{})}
		w.mu.Unlock()

		began := time.Now()
		current.VMs, current.err = w.engine.List(ctx)
		if current.err == nil {
			current.Images, current.err = w.listImages(ctx)
		}
		if current.err == nil {
			current.Jobs, current.err = w.engine.Jobs()
		}
		current.Limits = w.limitsInForce()
		current.at = time.Now().UTC()
		close(current.done)
		_ = w.hurry.Await(ctx, max(scanInterval, restFactor*time.Since(began)))
	}
}

// limitsInForce is nil for a host with no limits. Damaged ones count as none, so that the VMs are still shown.
func (w *Watcher) limitsInForce() *capacity.Occupancy {
	if limits, _ := w.engine.Limits(); limits == (capacity.Limits{}) {
		return nil
	}
	occupancy, err := w.engine.Capacity()
	if err != nil {
		return nil
	}
	return &occupancy
}

// listImages skips a folder that has not changed, since each listing warns of every damaged record.
func (w *Watcher) listImages(ctx context.Context) ([]image.View, error) {
	// Some file systems keep times this coarsely, so a second change within it may not show.
	const timestampResolution = 2 * time.Second
	var stamp time.Time
	if changed, err := w.engine.ImagesChanged(); err == nil && time.Since(changed) > timestampResolution {
		stamp = changed
	}
	isDownloading := slices.ContainsFunc(w.images, func(stored image.View) bool { return stored.Download != nil })
	if !stamp.IsZero() && stamp.Equal(w.imagesStamp) && !isDownloading {
		return w.images, nil
	}
	images, err := w.engine.ListImages(ctx)
	if err == nil {
		w.images = images
		w.imagesStamp = stamp
	}
	return images, err
}

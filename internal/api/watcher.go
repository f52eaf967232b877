package api

import (
	"context"
	"sync"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

const (
	scanInterval = 500 * time.Millisecond
	// restFactor is how much longer the pause after a scan is than the scan.
	// That way scanning takes at most about a fifth of a core, however many VMs there are.
	restFactor = 4
)

// inventory is the host at one moment. It is never changed.
type inventory struct {
	VMs    []spec.Status       `json:"vms"`
	Images []image.View        `json:"images"`
	Jobs   []joblist.Job       `json:"jobs"`
	Limits *capacity.Occupancy `json:"limits,omitempty" jsonschema:"if the host has any"`
}

// scan is one reading of the state directory. Its fields are set once done is closed.
type scan struct {
	done chan struct{}
	inventory
	err error
}

// watcher reads the state directory for all event streams together, and only while one waits.
// It polls: "running" is observed, and no file changes when a QEMU without a supervisor dies.
type watcher struct {
	engine *engine.Engine
	wanted wait.Signal // a stream waits for the next scan
	hurry  wait.Signal // the pause between scans should end

	mu   sync.Mutex
	next *scan

	images      []image.View
	imagesStamp time.Time // their folder's modification time when they were read; zero if it was too recent to trust
}

func newWatcher(e *engine.Engine) *watcher {
	return &watcher{engine: e, wanted: wait.NewSignal(), hurry: wait.NewSignal(), next: &scan{done: make(chan struct{})}}
}

// scanSoon ends the pause before the next scan.
func (w *watcher) scanSoon() { w.hurry.Raise() }

// nextScan returns a scan that has not begun yet.
func (w *watcher) nextScan() *scan {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted.Raise()
	return w.next
}

func (w *watcher) run(ctx context.Context) {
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
		close(current.done)
		_ = w.hurry.Await(ctx, max(scanInterval, restFactor*time.Since(began)))
	}
}

// limitsInForce is nil for a host with no limits. Damaged ones count as none, so that the VMs are still shown.
func (w *watcher) limitsInForce() *capacity.Occupancy {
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
func (w *watcher) listImages(ctx context.Context) ([]image.View, error) {
	// Some file systems keep times this coarsely, so a second change within it may not show.
	const timestampResolution = 2 * time.Second
	var stamp time.Time
	if changed, err := w.engine.ImagesChanged(); err == nil && time.Since(changed) > timestampResolution {
		stamp = changed
	}
	if !stamp.IsZero() && stamp.Equal(w.imagesStamp) {
		return w.images, nil
	}
	images, err := w.engine.ListImages(ctx)
	if err == nil {
		w.images = images
		w.imagesStamp = stamp
	}
	return images, err
}

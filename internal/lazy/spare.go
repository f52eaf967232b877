package lazy

import (
	"context"
	"runtime"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/wait"
)

const (
	// fullSpeedCores is about what a download takes at full speed, with TLS, two hashes and the kernel's work.
	fullSpeedCores = 1.5
	// minBusyCores is above what an idle guest takes.
	minBusyCores = 0.25
	// maxPause lets the first boot have the CPUs to itself. After that the download goes on, however busy the guests are.
	maxPause  = 30 * time.Second
	guestPoll = 250 * time.Millisecond
)

// spareGuests holds the download back for as long as its guests need the CPUs that it would take, until ctx ends.
func (f *fetcher) spareGuests(ctx context.Context) {
	limit := max(minBusyCores, float64(runtime.NumCPU())-fullSpeedCores)
	pausesUntil := time.Now().Add(maxPause)
	before := f.guestsCPU()
	for began := time.Now(); wait.Sleep(ctx, guestPoll) == nil; began = time.Now() {
		now := f.guestsCPU()
		var used time.Duration
		for guest, total := range now {
			if earlier, known := before[guest]; known {
				used += total - earlier
			}
		}
		before = now
		isBusy := used.Seconds()/time.Since(began).Seconds() > limit
		switch {
		case isBusy && time.Now().Before(pausesUntil):
			f.file.Pause()
		case isBusy:
			f.file.HoldBack()
		}
	}
}

// guestsCPU returns the CPU time of each guest so far, and forgets those that have ended.
func (f *fetcher) guestsCPU() map[process.ID]time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	times := map[process.ID]time.Duration{}
	for guest := range f.guests {
		if usage, err := guest.Usage(); err == nil {
			times[guest] = usage.CPU
		} else {
			delete(f.guests, guest)
		}
	}
	return times
}

package download

import (
	"context"
	"time"
)

// This file lets an OnDemand's user say what is urgent, and what can wait.

// quietTime is how long a HoldBack or a Pause lasts.
const quietTime = time.Second

// Prefer has these chunks fetched in their order: after those that a reader waits for, and before the rest.
func (f *OnDemand) Prefer(runs []Run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var early []extent
	for _, run := range runs {
		if f.index.Has(run) {
			f.preferred = append(f.preferred, run)
			early = append(early, f.index.extentOf(run))
		}
	}
	f.plan.prefer(early)
	f.demanded.Raise()
}

// HoldBack gives the bytes that nobody waits for only one connection, for a short while. A read that has to wait does so too.
func (f *OnDemand) HoldBack() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heldBackAt = time.Now()
}

// Pause is HoldBack that gives them none.
func (f *OnDemand) Pause() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pausedAt = time.Now()
}

func (f *OnDemand) mayFetchRest(role role, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isPaused := now.Sub(f.pausedAt) <= quietTime
	isHeldBack := now.Sub(f.heldBackAt) <= quietTime
	return role == restOnly || role == restUnlessPaused && !isPaused || role == restWhenQuiet && !isPaused && !isHeldBack
}

// checkPreferred checks the preferred chunks as they arrive, so that their reader need not wait for that.
func (f *OnDemand) checkPreferred(ctx context.Context) error {
	for {
		demanded := f.demanded.Next()
		run, found := f.takePreferred()
		for chunk := run.First(); chunk < run.End(); chunk++ {
			if err := f.awaitChunk(ctx, chunk, func() {}); err != nil {
				return err
			}
		}
		if found {
			continue
		}
		select {
		case <-demanded:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *OnDemand) takePreferred() (run Run, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.preferred) == 0 {
		return Run{}, false
	}
	run = f.preferred[0]
	f.preferred = f.preferred[1:]
	return run, true
}

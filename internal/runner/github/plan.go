package github

import (
	"slices"
	"time"
)

const (
	// maxIdleAge replaces a runner that has had no job. Its guest may have frozen unseen, or its source been renewed.
	maxIdleAge = time.Hour
	// maxLinger is how long a runner may run on after GitHub has called its job complete, which it sometimes does early.
	maxLinger = 10 * time.Minute
	// maxCounted is how long a job is taken to be in GitHub's count after its runner's end. To err costs a spare VM, and to wait could starve a job.
	maxCounted = time.Minute
)

// phase is how far a runner has come.
type phase int

const (
	starting phase = iota // its VM waits for a place or boots
	running               // run.sh runs
	exited                // run.sh has ended, and GitHub may still count its job
	ended                 // it stands for no job any more
)

// runnerState is all that the pool's decisions depend on.
type runnerState struct {
	phase     phase
	hasVM     bool
	since     time.Time // when run.sh began, or when it ended
	busy      bool      // GitHub has given it a job
	completed time.Time // when GitHub called that job complete
	retiring  bool
	keepUntil time.Time // after GitHub would not remove it
}

// demand is what the pool is asked for.
type demand struct {
	assigned      int  // jobs that GitHub has given to the set, running ones included
	assignedKnown bool // false until GitHub's first word
	minIdle, max  int
	draining      bool
}

// plan returns how many runners to start, and the indexes of those to retire. runners are in the order of their starts.
func (d demand) plan(runners []runnerState, now time.Time) (start int, retire []int) {
	var vms, alive, awaited int
	var spare []int
	for i, r := range runners {
		if r.hasVM {
			vms++
		}
		mayRetire := r.phase <= running && !now.Before(r.keepUntil)
		switch {
		case r.retiring || r.phase == ended:
		case mayRetire && r.isOverdue(now):
			retire = append(retire, i)
		case !r.completed.IsZero():
		case r.phase == exited:
			if now.Sub(r.since) < maxCounted {
				awaited++
			}
		default:
			alive++
			if mayRetire && !r.busy {
				spare = append(spare, i)
			}
		}
	}
	if d.draining {
		return 0, append(retire, spare...)
	}

	wanted := min(d.assigned+d.minIdle, d.max+awaited)
	if surplus := alive - wanted; surplus > 0 && d.assignedKnown {
		// Those that are furthest from taking a job go first.
		slices.Reverse(spare)
		slices.SortStableFunc(spare, func(a, b int) int { return int(runners[a].phase - runners[b].phase) })
		retire = append(retire, spare[:min(surplus, len(spare))]...)
	}
	return max(0, min(wanted-alive-awaited, d.max-vms)), retire
}

func (r runnerState) isOverdue(now time.Time) bool {
	if !r.completed.IsZero() {
		return now.Sub(r.completed) > maxLinger
	}
	return r.phase == running && !r.busy && now.Sub(r.since) > maxIdleAge
}

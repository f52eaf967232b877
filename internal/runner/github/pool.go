package github

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actions/scaleset"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/wait"
)

// recheckInterval is how often the pool looks for what has come due. Every other change wakes it at once.
const recheckInterval = time.Second

var errRetired = errors.New("the runner is no longer needed")

// pool keeps as many runners as the scale set needs.
type pool struct {
	config  Config
	engine  *engine.Engine
	service *service
	ledger  *job.Ledger
	archive *archive // nil unless the runner is copied in
	wake    wait.Signal

	tasks sync.WaitGroup
	// tidying outlasts the runners for a moment, so that their registrations can be removed.
	tidying context.Context

	mu        sync.Mutex
	demand    demand
	instances []*instance
	listing   listing
	failures  backoff
	holdUntil time.Time // no runner starts before this
}

// keeper marks the VMs of this scale set.
func (p *pool) keeper() string { return "runner/" + p.config.key() }

// newName returns a name that no earlier runner has had.
func (p *pool) newName() string { return p.config.Name + "-" + strings.ToLower(rand.Text()[:8]) }

// run starts and retires runners, until the pool has drained.
func (p *pool) run(ctx context.Context) {
	for !p.reconcile(ctx) {
		_ = p.wake.Await(context.WithoutCancel(ctx), recheckInterval) // when ctx ends, so do the runners
	}
}

func (p *pool) reconcile(ctx context.Context) (drained bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	states := make([]runnerState, len(p.instances))
	for i, in := range p.instances {
		states[i] = in.runnerState
	}
	now := time.Now()
	start, retire := p.demand.plan(states, now)
	for _, i := range retire {
		p.beginRetiring(ctx, p.instances[i])
	}
	if p.service.setID.Load() != 0 && !now.Before(p.holdUntil) {
		for range start {
			p.add(ctx, &instance{name: p.newName(), runnerState: runnerState{phase: starting, hasVM: true}}, p.launch)
		}
	}
	p.listing.showWaits(p.free())
	return p.demand.draining && !slices.ContainsFunc(p.instances, func(in *instance) bool { return in.hasVM })
}

// add begins a runner's life. The caller holds the lock.
func (p *pool) add(ctx context.Context, in *instance, run func(context.Context, *instance) (exit, error)) {
	in.reported = make(chan struct{})
	ctx, in.cancel = context.WithCancelCause(ctx)
	p.instances = append(p.instances, in)
	p.tasks.Go(func() {
		defer in.cancel(nil)
		exit, err := run(ctx, in)
		p.finish(ctx, in, exit, err)
		p.change(func() {
			p.listing.release(in.name, in.vmid)
			p.instances = slices.DeleteFunc(p.instances, func(other *instance) bool { return other == in })
		})
	})
}

// change makes a change under the lock, and has the pool act on it.
func (p *pool) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.wake.Raise()
}

// beginRetiring ends a runner that has no job. Only GitHub knows that for sure, so it removes the runner first. The caller holds the lock.
func (p *pool) beginRetiring(ctx context.Context, in *instance) {
	in.retiring = true
	if in.phase == starting {
		in.cancel(errRetired)
		return
	}
	p.tasks.Go(func() {
		_, err := p.service.deregister(ctx, in.name)
		if err == nil {
			in.cancel(errRetired)
			return
		}
		hasJob := errors.Is(err, scaleset.JobStillRunningError)
		if !hasJob && ctx.Err() == nil {
			event.Retryf(ctx, "%s stays until GitHub confirms that it has no job: %s", in.name, p.service.describe(err))
		}
		p.change(func() {
			in.retiring = false
			in.busy = in.busy || hasJob
			in.keepUntil = time.Now().Add(in.retireDelays.next())
		})
	})
}

func (p *pool) drain() { p.change(func() { p.demand.draining = true }) }

// capacity is how many jobs GitHub may assign.
func (p *pool) capacity() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.demand.draining {
		return 0
	}
	return p.demand.max
}

// free returns the runners that can still take a job, the readiest first. The caller holds the lock.
func (p *pool) free() (free []*instance) {
	for _, phase := range []phase{running, starting} {
		for _, in := range p.instances {
			if in.phase == phase && !in.busy && !in.retiring {
				free = append(free, in)
			}
		}
	}
	return free
}

// find returns the runner of this name, or nil. The caller holds the lock.
func (p *pool) find(name string) *instance {
	for _, in := range p.instances {
		if in.name == name {
			return in
		}
	}
	return nil
}

// holdBack delays the next start after a failure, which is likely to repeat itself.
func (p *pool) holdBack() {
	p.change(func() { p.holdUntil = time.Now().Add(p.failures.next()) })
}

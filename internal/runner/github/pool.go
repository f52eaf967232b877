package github

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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
			p.add(ctx, p.newName(), runnerState{phase: starting, hasVM: true}, p.launch)
		}
	}
	return p.demand.draining && !slices.ContainsFunc(p.instances, func(in *instance) bool { return in.hasVM })
}

// add begins a runner's life. The caller holds the lock.
func (p *pool) add(ctx context.Context, name string, state runnerState, run func(context.Context, *instance) (exit, error)) {
	in := &instance{name: name, runnerState: state, reported: make(chan struct{})}
	ctx, in.cancel = context.WithCancelCause(ctx)
	p.instances = append(p.instances, in)
	p.tasks.Go(func() {
		defer in.cancel(nil)
		exit, err := run(ctx, in)
		p.finish(ctx, in, exit, err)
		p.change(func() {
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
		err := p.service.deregister(ctx, in.name)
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

func (p *pool) isDraining() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.demand.draining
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

func (p *pool) jobStarted(ctx context.Context, job *scaleset.JobStarted) {
	event.Noticef(ctx, "%s runs %s", job.RunnerName, describeJob(job.JobMessageBase))
	p.change(func() {
		p.failures = backoff{}
		if in := p.find(job.RunnerName); in != nil {
			in.busy = true
		}
	})
}

// update takes GitHub's count of assigned jobs, with the jobs that it no longer counts.
func (p *pool) update(ctx context.Context, assigned int, completed []*scaleset.JobCompleted) {
	for _, job := range completed {
		if job.RunnerName != "" { // a job can be cancelled before it has a runner
			event.Noticef(ctx, "%s has finished %s: %s", job.RunnerName, describeJob(job.JobMessageBase), job.Result)
		}
	}
	p.change(func() {
		p.demand.assigned = max(0, assigned)
		p.demand.assignedKnown = true
		for _, job := range completed {
			if in := p.find(job.RunnerName); in != nil && in.completed.IsZero() {
				in.busy = true
				in.completed = time.Now()
				in.result = job.Result
				close(in.reported)
			}
		}
	})
}

func describeJob(job scaleset.JobMessageBase) string {
	return fmt.Sprintf("%.200q of %.100s/%.100s", job.JobDisplayName, job.OwnerName, job.RepositoryName)
}

// holdBack delays the next start after a failure, which is likely to repeat itself.
func (p *pool) holdBack() {
	p.change(func() { p.holdUntil = time.Now().Add(p.failures.next()) })
}

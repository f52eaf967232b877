package github

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/actions/scaleset"

	"cocoon-macos/internal/event"
)

// update takes in one of GitHub's messages, which may have been seen before.
// It is one change, or the pool could start a runner for a job that has ended and is still counted.
func (p *pool) update(ctx context.Context, message *scaleset.RunnerScaleSetMessage) {
	p.change(func() {
		for _, job := range message.JobAssignedMessages {
			p.listing.assign(job.JobMessageBase)
		}
		for _, job := range message.JobStartedMessages {
			p.jobStarted(ctx, job.RunnerName, job.JobMessageBase)
		}
		for _, job := range message.JobCompletedMessages {
			p.jobCompleted(ctx, job)
		}
		if counts := message.Statistics; counts != nil {
			p.demand.assigned = max(0, counts.TotalAssignedJobs)
			p.demand.assignedKnown = true
			p.listing.keepUnstarted(p.demand.assigned)
		}
	})
}

// jobStarted notes that a runner has a job. The caller holds the lock.
func (p *pool) jobStarted(ctx context.Context, runner string, job scaleset.JobMessageBase) {
	in := p.find(runner)
	if in == nil || in.hasNews {
		return
	}
	event.Noticef(ctx, "%s runs %q", runner, titleOf(job))
	in.hasNews = true
	in.busy = true
	p.failures = backoff{}
	p.listing.start(job, runner, in.vmid)
}

// jobCompleted notes GitHub's word that a job has ended. Its runner may still run. The caller holds the lock.
func (p *pool) jobCompleted(ctx context.Context, job *scaleset.JobCompleted) {
	p.jobStarted(ctx, job.RunnerName, job.JobMessageBase) // that news may have been lost
	p.listing.complete(job)
	in := p.find(job.RunnerName)
	if in == nil || !in.completed.IsZero() {
		return
	}
	event.Noticef(ctx, "%s has finished %q: %.40s", in.name, titleOf(job.JobMessageBase), job.Result)
	in.completed = time.Now()
	in.succeeded = hasSucceeded(job)
	close(in.reported)
}

func titleOf(job scaleset.JobMessageBase) string {
	return fmt.Sprintf("%.100s/%.100s: %.200s", job.OwnerName, job.RepositoryName, job.JobDisplayName)
}

// hasSucceeded includes the result succeededWithIssues.
func hasSucceeded(job *scaleset.JobCompleted) bool {
	return strings.HasPrefix(strings.ToLower(job.Result), "succeeded")
}

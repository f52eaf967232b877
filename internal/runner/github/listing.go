package github

import (
	"context"
	"slices"
	"strings"

	"github.com/actions/scaleset"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/job/joblist"
)

// listing shows GitHub's jobs in the host's list. An idle runner is no job. The pool's lock guards it.
type listing struct {
	engine *engine.Engine
	source string

	unstarted  []*unstartedJob           // oldest first
	running    map[string]*joblist.Entry // by the name of the runner
	unreported []goneRunner              // oldest first
}

// jobKey tells one job from another. GitHub may leave either part empty.
type jobKey struct {
	id      string
	request int64
}

func keyOf(job scaleset.JobMessageBase) jobKey { return jobKey{job.JobID, job.RunnerRequestID} }

// unstartedJob is assigned to the scale set, and has no runner yet.
type unstartedJob struct {
	key   jobKey
	entry *joblist.Entry
	shown capacity.Wait
}

// goneRunner has ended before GitHub said how its job went.
type goneRunner struct{ name, vmid string }

func (l *listing) begin(job scaleset.JobMessageBase) *joblist.Entry {
	return l.engine.BeginJob(joblist.Description{Kind: joblist.GitHub, Title: titleOf(job), Source: l.source})
}

func (l *listing) indexOf(job scaleset.JobMessageBase) int {
	return slices.IndexFunc(l.unstarted, func(other *unstartedJob) bool { return other.key == keyOf(job) })
}

func (l *listing) assign(job scaleset.JobMessageBase) {
	if l.indexOf(job) < 0 {
		l.unstarted = append(l.unstarted, &unstartedJob{key: keyOf(job), entry: l.begin(job)})
	}
}

// takeUnstarted returns nil if the job is not among the unstarted ones.
func (l *listing) takeUnstarted(job scaleset.JobMessageBase) *unstartedJob {
	i := l.indexOf(job)
	if i < 0 {
		return nil
	}
	taken := l.unstarted[i]
	l.unstarted = slices.Delete(l.unstarted, i, i+1)
	return taken
}

// keepUnstarted ends all but the latest count of the unstarted jobs, since the news of their end can be lost.
func (l *listing) keepUnstarted(count int) {
	for len(l.unstarted) > count {
		l.unstarted[0].entry.End(context.Canceled)
		l.unstarted = l.unstarted[1:]
	}
}

// showWaits says what each unstarted job waits for. GitHub picks its runner, so the oldest is paired with the first of free.
func (l *listing) showWaits(free []*instance) {
	for i, job := range l.unstarted {
		switch {
		case i >= len(free):
			job.show(capacity.Wait{For: "a runner"})
		case free[i].wait.For != "":
			job.show(free[i].wait)
		default:
			job.show(capacity.Wait{})
		}
	}
}

func (j *unstartedJob) show(wait capacity.Wait) {
	if wait != j.shown {
		j.shown = wait
		j.entry.SetWait(wait)
	}
}

func (l *listing) start(job scaleset.JobMessageBase, runner, vmid string) {
	if l.running[runner] != nil { // an earlier process has listed it
		return
	}
	l.assign(job)
	started := l.takeUnstarted(job)
	started.show(capacity.Wait{})
	started.entry.Running(runner, vmid)
	started.entry.FollowVM()
	l.running[runner] = started.entry
}

// resume takes over the job that an earlier process has listed for a runner, and reports whether there is one.
func (l *listing) resume(runner, vmid string) bool {
	entry := l.engine.ResumeJob(vmid)
	if !entry.FollowVM() {
		return false
	}
	l.running[runner] = entry
	return true
}

func (l *listing) complete(job *scaleset.JobCompleted) {
	if unstarted := l.takeUnstarted(job.JobMessageBase); unstarted != nil {
		endWithResult(unstarted.entry, job)
	}
	if entry := l.running[job.RunnerName]; entry != nil {
		delete(l.running, job.RunnerName)
		endWithResult(entry, job)
	}
	if i := slices.IndexFunc(l.unreported, func(gone goneRunner) bool { return gone.name == job.RunnerName }); i >= 0 {
		endWithResult(l.engine.ResumeJob(l.unreported[i].vmid), job)
		l.unreported = slices.Delete(l.unreported, i, i+1)
	}
}

// endWithResult gives a job the exit code 0 or 1, since GitHub reports only a word.
func endWithResult(entry *joblist.Entry, job *scaleset.JobCompleted) {
	switch {
	case strings.HasPrefix(strings.ToLower(job.Result), "cancel"):
		entry.End(context.Canceled)
	case hasSucceeded(job):
		entry.SetExitCode(0)
		entry.End(nil)
	default:
		entry.SetExitCode(1)
		entry.End(nil)
	}
}

// fail ends the job of a runner that was lost or removed, if it has one.
func (l *listing) fail(runner string, failure error) {
	if entry := l.running[runner]; entry != nil {
		delete(l.running, runner)
		entry.End(failure)
	}
}

// release lets go of the job of a runner that has gone. It is listed as killed, unless GitHub's word still comes.
func (l *listing) release(runner, vmid string) {
	entry := l.running[runner]
	if entry == nil {
		return
	}
	delete(l.running, runner)
	entry.Detach()
	l.unreported = append(l.unreported, goneRunner{runner, vmid})
	l.unreported = l.unreported[max(0, len(l.unreported)-joblist.History):]
}

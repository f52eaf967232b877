package engine

import (
	"slices"

	"cocoon-macos/internal/job/joblist"
)

// BeginJob enters a job in the host's list, for a front that starts the job's VM itself. RunJob lists its own.
// The caller must End or Detach the entry.
func (e *Engine) BeginJob(about joblist.Description) *joblist.Entry {
	return joblist.Begin(e.store, about)
}

// ResumeJob returns the entry of the job that an earlier process detached in the VM with this vmid.
// The caller must End or Detach it.
func (e *Engine) ResumeJob(vmid string) *joblist.Entry { return joblist.Resume(e.store, vmid) }

// Jobs lists the waiting, running and recent jobs, oldest first.
func (e *Engine) Jobs() ([]joblist.Job, error) {
	jobs, err := joblist.List(e.store)
	isWaiting := func(job joblist.Job) bool { return job.State == joblist.Waiting }
	if err != nil || !slices.ContainsFunc(jobs, isWaiting) {
		return jobs, err
	}
	occupancy, _ := e.Capacity() // without it, a job says what it first waited for
	for turn, waiter := range occupancy.Waiting {
		i := slices.IndexFunc(jobs, func(job joblist.Job) bool { return isWaiting(job) && job.VMID == waiter.VMID })
		if i >= 0 {
			jobs[i].Position = turn + 1
			jobs[i].WaitingFor = waiter.WaitingFor
		}
	}
	return jobs, nil
}

package gitlab

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/test/harness"
)

// enqueue starts a job's prepare stage on a full host, and returns once the job is listed as waiting.
func enqueue(j *job, prepare []string) *harness.Running {
	j.h.TB.Helper()
	stage := j.start(prepare...)
	during(j.h.TB, stage, "the job to wait", func() bool { return latestJob(j.h).State == joblist.Waiting })
	return stage
}

func TestAJobWaitsItsTurnAndACancelledOneLeavesTheQueue(t *testing.T) {
	t.Parallel()
	h, prepare := withHaltingImage(t)
	h.OK("limit", "--vms", "1", "--memory", "1G")
	h.OK(harness.Small("run", "other", "blank:1")...)

	newJob(h, "").stage(systemFailure, "waits for a place", slices.Concat(prepare, []string{"--queue-timeout", "50ms"})...)
	listedAs(h, joblist.Failed)
	newJob(h, "").stage(systemFailure, "can never", slices.Concat(prepare, []string{"--memory", "2G"})...)

	signal(t, enqueue(newJob(h, ""), prepare), syscall.SIGTERM)
	listedAs(h, joblist.Cancelled)
	signal(t, enqueue(newJob(h, ""), prepare), syscall.SIGKILL)
	listedAs(h, joblist.Killed)

	abandoned := newJob(h, "")
	stage := enqueue(abandoned, prepare)
	harness.Check(t, os.Remove(abandoned.file()))
	ends(t, stage, systemFailure, "has given up the job")
	listedAs(h, joblist.Cancelled)

	// None of those is ahead of this one, or has made a VM.
	stage = enqueue(newJob(h, ""), prepare)
	if position, vms := latestJob(h).Position, jobVMs(h); position != 1 || len(vms) > 0 {
		t.Errorf("the job is number %d in the queue, and there are %+v", position, vms)
	}
	h.OK("vm", "rm", "other")
	during(t, stage, "the job's VM to take the place", func() bool { return awaitsLogin(h) })
	signal(t, stage, syscall.SIGTERM)
	h.NoVMLeft()
}

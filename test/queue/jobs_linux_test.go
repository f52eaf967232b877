package queue

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/test/harness"
)

func (h host) jobs() []joblist.Job {
	h.TB.Helper()
	return harness.JSON[[]joblist.Job](h.Host, "job", "ls", "-o", "json")
}

func (h host) awaitJobs(want ...joblist.State) (jobs []joblist.Job) {
	h.TB.Helper()
	harness.Eventually(h.TB, "the jobs' states", func() bool {
		jobs = h.jobs()
		for i, job := range jobs {
			if i >= len(want) || job.State.Final() && job.State != want[i] {
				h.TB.Fatalf("the jobs are %+v, want the states %q", jobs, want)
			}
		}
		return slices.EqualFunc(jobs, want, func(job joblist.Job, state joblist.State) bool { return job.State == state })
	})
	return jobs
}

func TestJobsWaitTheirTurnAndAreListed(t *testing.T) {
	t.Parallel()
	h := host{Host: harness.New(t)}
	h.SuspendedClone("template")
	h.OK("limit", "--vms", "1")
	const secret = "hunter2"
	job := func(command ...string) []string {
		return append([]string{"vm", "clone", "template", "--warm", "--rm", "-i", "-e", "TOKEN=" + secret, "--"}, command...)
	}

	cmd := h.Command(job("/bin/sh", "-c", "cat; exit 3 # "+secret)...)
	input := harness.Must[io.WriteCloser](t)(cmd.StdinPipe())
	first := h.background(cmd)
	h.awaitJobs(joblist.Running)
	killed := h.enqueue(job("true")...)
	cancelled := h.enqueue(job("true")...)
	last := h.enqueue(job("true")...)
	h.awaitJobs(joblist.Running, joblist.Waiting, joblist.Waiting, joblist.Waiting)

	h.signal(killed.Process.Pid, syscall.SIGKILL)
	h.signal(cancelled.Process.Pid, syscall.SIGTERM)
	h.ends(killed, -1, "")
	waiting := h.awaitJobs(joblist.Running, joblist.Killed, joblist.Cancelled, joblist.Waiting)[3]
	if waiting.Position != 1 || waiting.WaitingFor != "the host's limit of 1 VM is reached" || !waiting.Admitted.IsZero() {
		t.Errorf("the waiting job is %+v", waiting)
	}

	harness.Check(t, input.Close())
	h.ends(first, 3, "")
	h.ends(last, 0, "waits for a place")
	jobs := h.awaitJobs(joblist.Failed, joblist.Killed, joblist.Cancelled, joblist.Succeeded)
	if got := jobs[0]; *got.ExitCode != 3 || got.Title != "sh" || got.Source != "template" || got.Kind != joblist.Command {
		t.Errorf("the first job is %+v", got)
	}
	if got := jobs[3]; *got.ExitCode != 0 || !got.Created.Before(got.Admitted) || !got.Admitted.Before(got.Started) || !got.Started.Before(got.Ended) {
		t.Errorf("the last job is %+v", got)
	}
	if row := strings.Fields(strings.Split(h.OK("job", "ls"), "\n")[1]); len(row) != 9 || row[1] != "failed" || row[2] != "3" {
		t.Errorf("the first row is %q", row)
	}
	for _, name := range h.Files("jobs") {
		if text := string(harness.Must[[]byte](t)(os.ReadFile(filepath.Join(h.Dir, "jobs", name)))); strings.Contains(text, secret) {
			t.Errorf("a job's file holds a secret: %s", text)
		}
	}
}

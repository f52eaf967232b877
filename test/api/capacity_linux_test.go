package api_test

import (
	"fmt"
	"testing"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/test/harness"
)

const hostIsFull = "the host's limit of 1 VM is reached"

// until returns the first item that matches.
func (a answer) until(matches func(item) bool) item {
	a.c.t.Helper()
	for {
		if it := a.next(); matches(it) {
			return it
		}
	}
}

func limitsAndJobs(t *testing.T, h *harness.Host, c client) {
	h.OK("image", "import", harness.BlankDisk(t), "blank")
	h.OK(harness.Small("run", "cli", "blank")...)
	events := c.open("GET /v1/events", "")
	equal(t, "the first event", events.next().Type, "inventory")
	c.fails(400, "name a limit", "PATCH /v1/limits", `{}`)
	c.fails(400, `"field":"vms"`, "PATCH /v1/limits", `{"vms": -1}`)
	c.fails(400, `"field":"memory"`, "PATCH /v1/limits", `{"memory": 16}`)
	set := fetch[capacity.Occupancy](c, "PATCH /v1/limits", `{"vms": 1, "memory": "1G"}`)
	equal(t, "the limits and their use", fmt.Sprint(set.Limits, set.Used), "{1 1024} {1 512}")
	sameAsCLI(h, c, "GET /v1/limits", "limit", "-o", "json")
	equal(t, "the event's limits", events.until(func(e item) bool { return e.Type == "limits.changed" }).Limits.Limits, set.Limits)

	small := func(fields string) string { return `{"image": "blank", "cpus": 2, "memory": 256, ` + fields + `}` }
	c.fails(409, hostIsFull+"; give queue to wait", "POST /v1/vms", small(`"start": true`))
	c.fails(504, "got no place within 1ms", "POST /v1/vms", small(`"queue_timeout": "1ms"`))
	c.fails(409, "can never start", "POST /v1/jobs", `{"image": "blank", "memory": "2G", "command": ["true"]}`)
	c.fails(400, `"field":"queue_timeout"`, "POST /v1/jobs", small(`"command": ["true"], "queue_timeout": "soon"`))
	impatient := c.open("POST /v1/jobs", small(`"command": ["true"], "queue_timeout": "1ms"`))
	equal(t, "the kind of error", impatient.until(func(it item) bool { return it.Error != nil }).Error.Kind, "timeout")

	job := c.open("POST /v1/jobs", small(`"command": ["make", "test"]`))
	contains(t, job.next().Notice, "waits for a place, since "+hostIsFull)
	waiting := events.until(func(e item) bool { return e.Job.Position == 1 && e.Job.Title == "make" }).Job
	equal(t, "the waiting job", fmt.Sprint(waiting.State, ": ", waiting.WaitingFor), "waiting: "+hostIsFull)
	sameAsCLI(h, c, "GET /v1/jobs", "job", "ls", "-o", "json")
	start := c.beginTask("POST /v1/vms", small(`"name": "api", "queue": true`))
	events.until(func(e item) bool { return e.Limits != nil && len(e.Limits.Waiting) == 2 })
	metrics := c.ok("GET /metrics", "")
	for _, line := range []string{"limit_vms 1", "places_taken 1", "queue_length 2", `jobs{state="waiting"} 1`, `jobs{state="failed"} 2`} {
		contains(t, metrics, "cocoon_macos_"+line+"\n")
	}

	job.close()
	equal(t, "the job that was left", events.until(func(e item) bool { return e.Job.State == joblist.Cancelled }).Job.ID, waiting.ID)
	h.OK("vm", "rm", "cli")
	equal(t, "the queued start", c.outcome(start).State, "succeeded")
	c.ok("PATCH /v1/limits", `{"vms": 0, "memory": 0}`)
	events.until(func(e item) bool { return e.Type == "limits.changed" && e.Limits == nil })
}

func TestTheConsoleShowsJobsAndTheQueue(t *testing.T) {
	t.Parallel()
	v := newVisit(startChromium(t), t, hostWithoutGuests(t))
	v.click("nav a", "Jobs")
	v.sees("nav a[aria-current]", "Jobs")
	v.sees("main", "No jobs yet")
	v.sees("main", "This host has no limits")

	v.makeVM("run", "mac")
	v.h.OK("image", "import", harness.BlankDisk(t), "blank")
	v.h.OK("limit", "--vms", "1", "--memory", "2G")
	v.sees(".limits dd", "1 of 1")
	v.sees(".limits dd", "512 MiB of 2 GiB")
	// The guests never answer, so a job that has its place stays starting.
	job := func(name, program string) *harness.Running {
		running := v.h.Start(v.h.Command(harness.Small("run", name, "blank", "--rm", "--", program)...))
		t.Cleanup(func() {
			_ = running.Process.Kill()
			_ = running.Wait()
		})
		return running
	}
	job("first", "<i>make")
	v.sees("tbody th", "Number 1 in the queue. The host's limit of 1 VM is reached.")
	v.sees("tbody th", "<i>make")
	second := job("second", "xcodebuild")
	v.sees("tbody th", "Number 2 in the queue")
	v.sees(".limits dd", "2 waiting")

	v.h.OK("vm", "rm", "mac")
	v.sees("tbody tr:nth-child(1) .pill", "Starting")
	v.sees("tbody tr:nth-child(2) th", "Number 1 in the queue")
	harness.Check(t, second.Process.Kill())
	v.sees("tbody tr:nth-child(2) .pill", "Killed")
	v.reload()
	v.sees(".heading p", "1 running, 0 waiting, 1 ended")
	v.click("tbody a", "first")
	v.sees("h1", "first")
}

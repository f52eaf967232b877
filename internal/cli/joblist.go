package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/job/joblist"
)

func (a *app) jobCommand() *cobra.Command {
	return group("job", "Show the host's jobs", a.jobListCommand())
}

func (a *app) jobListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls", "ps"}, Short: "List waiting, running and recent jobs", Args: takes(0, 0),
		Long: fmt.Sprintf("List the jobs that wait or run, and the last %d that have ended, oldest first.\n", joblist.History) +
			"A job is a `vm run --rm`, a `vm clone --rm`, one of the API, or one of a CI runner.",
	}
	return listing[joblist.Job, jobView]{
		keys:   filter.Jobs(),
		list:   func(_ context.Context, e *engine.Engine, _ []string) ([]joblist.Job, error) { return e.Jobs() },
		header: "ID STATE EXIT CREATED WAITED TOOK VM SOURCE TITLE", view: viewJob,
		row:   func(job joblist.Job) []string { return jobRow(job, time.Now()) },
		names: "ids", name: func(job joblist.Job) string { return job.ID },
	}.addTo(a, cmd)
}

func jobRow(job joblist.Job, now time.Time) []string {
	const shortID = 8
	state := string(job.State)
	if job.Position != 0 {
		state += "#" + strconv.Itoa(job.Position)
	}
	var exit string
	if job.ExitCode != nil {
		exit = strconv.Itoa(*job.ExitCode)
	} else if job.Failure != "" {
		exit = "(" + string(job.Failure) + ")"
	}
	end := job.Ended // stays unknown for a killed job
	if !job.State.Final() {
		end = now
	}
	waited, took := spanCell(job.Created, end), ""
	if !job.Admitted.IsZero() {
		waited, took = spanCell(job.Created, job.Admitted), spanCell(job.Admitted, end)
	}
	return []string{job.ID[:shortID], state, exit, timeCell(job.Created), waited, took, job.VM, job.Source, job.Title}
}

func spanCell(from, to time.Time) string {
	if to.IsZero() {
		return ""
	}
	return to.Sub(from).Round(time.Second).String()
}

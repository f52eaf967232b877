package gitlab

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
)

// Stage is gitlab-runner's name for a script.
type Stage string

// decidesJob reports whether the stage's failure is the job's.
func (s Stage) decidesJob() bool {
	switch s {
	case "after_script", "archive_cache", "archive_cache_on_failure", "upload_artifacts_on_failure", "cleanup_file_variables":
		return false
	}
	return true
}

// mayBeLast reports whether a job can have succeeded once this stage has.
func (s Stage) mayBeLast() bool {
	return s == "build_script" || s == "upload_artifacts_on_success" || strings.HasPrefix(string(s), "step_")
}

// outcome is how a job would have ended if the cleanup stage came next, which gitlab-runner does not tell that stage.
// It is kept for the job list, in gitlab-runner's temporary folder for the job.
type outcome string

const (
	unfinished outcome = ""
	exited     outcome = "exited" // a script's exit code decides
	broken     outcome = "broken" // a script could not be run to its end
)

func (j Job) outcomeFile() string { return j.file + ".cocoon-macos" }

func (j Job) noteOutcome(o outcome) {
	if err := os.WriteFile(j.outcomeFile(), []byte(o), 0o600); err != nil {
		slog.Debug("cannot note the job's outcome: " + err.Error())
	}
}

// failure returns the outcome as the job list takes it.
func (j Job) failure() error {
	noted, _ := os.ReadFile(j.outcomeFile()) // there is none before the first script
	switch outcome(noted) {
	case exited:
		return nil
	case broken:
		return errors.New("a script could not be run")
	default:
		return context.Canceled
	}
}

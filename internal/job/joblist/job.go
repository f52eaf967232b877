// Package joblist keeps the host's list of waiting, running and recent jobs.
//
// Each job has a file, to which every change adds the whole job as a line of JSON. The job's process holds a lock on
// that file, so a job with no end and no lock was killed. Nothing depends on the list: it is not synced, and a job
// that cannot be listed still runs.
package joblist

import (
	"net/url"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
)

// Kind says what runs a job.
type Kind string

// The kinds of job.
const (
	Command Kind = "command"
	GitHub  Kind = "github"
	GitLab  Kind = "gitlab"
)

// State is how far a job has come.
type State string

// The states. The last four are final.
const (
	Waiting   State = "waiting"  // for a place on the host
	Starting  State = "starting" // its VM is being made and booted
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Killed    State = "killed" // its process or its host ended, and left no outcome
)

// States lists every state.
func States() []State {
	return []State{Waiting, Starting, Running, Succeeded, Failed, Cancelled, Killed}
}

// Final reports whether a job in this state has ended.
func (s State) Final() bool { return s != Waiting && s != Starting && s != Running }

// Description is what the list is told of a new job. It must hold no secret.
type Description struct {
	Kind   Kind   `json:"kind" jsonschema:"what runs the job: a command of the CLI or the API, or the runner for GitHub or GitLab"`
	Title  string `json:"title,omitempty" jsonschema:"a command's program without its arguments, or a CI job's name"`
	Source string `json:"source,omitempty" jsonschema:"the image, or the VM that is cloned"`
}

// Job is one row of the list.
type Job struct {
	ID string `json:"id" jsonschema:"the job's id in this list"`
	Description
	State      State      `json:"state" jsonschema:"how far it has come; killed means that its process or its host ended, and left no outcome"`
	Position   int        `json:"position,omitempty" jsonschema:"its position in the host's queue, from 1, while it waits"`
	WaitingFor string     `json:"waiting_for,omitempty" jsonschema:"why it has no place yet, in words, while it waits"`
	VM         string     `json:"vm,omitempty" jsonschema:"the name of its VM, once it has one"`
	VMID       string     `json:"vmid,omitempty" jsonschema:"the id of that VM"`
	Created    time.Time  `json:"created" jsonschema:"when it was asked for"`
	Admitted   time.Time  `json:"admitted,omitzero" jsonschema:"when it got its place; the same as created if it did not wait"`
	Started    time.Time  `json:"started,omitzero" jsonschema:"when its VM was ready"`
	Ended      time.Time  `json:"ended,omitzero" jsonschema:"when it ended; unknown for a killed job"`
	ExitCode   *int       `json:"exit_code,omitempty" jsonschema:"its command's exit code, if that ran to an end"`
	Failure    fault.Kind `json:"failure,omitempty" jsonschema:"the kind of error, if cocoon-macos could not finish the job"`
}

const maxText = 200

// cleaned bounds the texts, and drops the parts of a URL that may be credentials.
func (d Description) cleaned() Description {
	if strings.Contains(d.Source, "://") {
		d.Source = withoutCredentials(d.Source)
	}
	d.Title = shortened(d.Title)
	d.Source = shortened(d.Source)
	return d
}

func withoutCredentials(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

func shortened(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

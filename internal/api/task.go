package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/progress"
)

// A client that sends `Prefer: respond-async` (RFC 7240) gets a task in place of the result.
const (
	preferHeader = "Prefer"
	respondAsync = "respond-async"
)

type taskState string

const (
	taskRunning   taskState = "running"
	taskSucceeded taskState = "succeeded"
	taskFailed    taskState = "failed"
	taskCancelled taskState = "cancelled"
)

// taskStatus is a task as clients get it.
type taskStatus struct {
	ID        string           `json:"id" jsonschema:"the task's id, for its routes"`
	Operation string           `json:"operation" jsonschema:"the operationId of its route"`
	Subject   string           `json:"subject" jsonschema:"the VM in the route's path, or the image that is pulled"`
	State     taskState        `json:"state" jsonschema:"how far it has come; a task that is cancelled too late succeeds"`
	Progress  *progress.Update `json:"progress,omitempty" jsonschema:"the latest state of its transfer"`
	Retry     string           `json:"retry,omitempty" jsonschema:"why a transfer is stalled, while it is"`
	Notices   []string         `json:"notices,omitempty" jsonschema:"its messages for people so far, apart from warnings"`
	Warnings  []string         `json:"warnings,omitempty" jsonschema:"its problems so far that did not stop it"`
	Result    json.RawMessage  `json:"result,omitempty" jsonschema:"what the route gives, if it has succeeded"`
	Error     *errorDetail     `json:"error,omitempty" jsonschema:"why it failed, if it has"`
}

// task is a request that goes on without its connection.
type task struct {
	id     string
	cancel context.CancelFunc

	mu     sync.Mutex
	status taskStatus
	ended  time.Time // zero while it runs
}

// work is a request that has been decoded, and has yet to be done.
type work struct {
	subject string
	do      func(*call) (result json.RawMessage, err error)
}

// subjectNamer is a request that is about something other than the VM in its path.
type subjectNamer interface{ subject() string }

var loginOrQuery = regexp.MustCompile(`(//)[^/]*@|\?.*`)

// subject leaves out a URL's login and query, which may be secret.
func (in pullRequest) subject() string {
	const longest = 500
	ref := loginOrQuery.ReplaceAllString(strings.TrimSpace(in.Ref), "$1")
	return ref[:min(len(ref), longest)]
}

func prefersTask(r *http.Request) bool {
	for preference := range strings.SplitSeq(strings.Join(r.Header.Values(preferHeader), ","), ",") {
		if strings.EqualFold(strings.TrimSpace(preference), respondAsync) {
			return true
		}
	}
	return false
}

// withTasks lets clients run a route as a task, if its operation allows that.
func (s *Server) withTasks(rt route) route {
	if !rt.op.mayBeTask {
		return rt
	}
	runNow := rt.op.run
	rt.op.run = func(c *call) error {
		if !prefersTask(c.r) {
			return runNow(c)
		}
		return s.startTask(c, rt.id)
	}
	return rt
}

// startTask decodes a request, begins its work, and responds with the task.
func (s *Server) startTask(c *call, operationID string) error {
	w, err := c.op.prepare(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.ctx))
	t := &task{id: rand.Text(), cancel: cancel}
	t.status = taskStatus{ID: t.id, Operation: operationID, Subject: w.subject, State: taskRunning}
	if err := s.tasks.add(t); err != nil {
		cancel()
		return err
	}
	accepted := t.describe()
	// This call has no connection: its handler only reads the path and the headers.
	detached := &call{r: c.r.Clone(ctx), ctx: event.With(ctx, t.addEvent), op: c.op, vmName: c.vmName}
	s.handlers.Go(func() {
		defer cancel()
		result, err := w.do(detached)
		t.end(ctx, result, err)
		s.watcher.ScanSoon()
	})
	c.op.status = http.StatusAccepted
	c.media = jsonType
	c.w.Header().Set("Preference-Applied", respondAsync)
	return writeJSON(c, accepted)
}

func (t *task) addEvent(e event.Event) {
	event.Log(e) // the operator sees them too
	t.mu.Lock()
	defer t.mu.Unlock()
	status := &t.status
	switch {
	case e.Retry:
		status.Retry = e.Message
	case e.Kind == event.Warning && len(status.Warnings) < maxMessages:
		status.Warnings = append(status.Warnings, e.Message)
	case e.Kind == event.Notice && len(status.Notices) < maxMessages:
		status.Notices = append(status.Notices, e.Message)
	case e.Kind == event.Progress:
		if status.Progress == nil || *status.Progress != e.Transfer {
			status.Retry = ""
		}
		status.Progress = &e.Transfer
	}
}

// end records the outcome. Work that was done before a cancellation reached it has succeeded.
func (t *task) end(ctx context.Context, result json.RawMessage, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = time.Now()
	t.status.Retry = ""
	switch {
	case err == nil:
		t.status.State = taskSucceeded
		t.status.Result = result
	case ctx.Err() != nil:
		t.status.State = taskCancelled
	default:
		_, detail := classify(ctx, err)
		t.status.State = taskFailed
		t.status.Error = &detail
	}
}

func (t *task) describe() taskStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.Notices = slices.Clone(status.Notices)
	status.Warnings = slices.Clone(status.Warnings)
	return status
}

func (t *task) endedAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ended
}

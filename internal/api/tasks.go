package api

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/fault"
)

// The limits of tasks that docs/api.md states.
const (
	maxTasks        = 256       // that run, or whose outcome is kept
	maxTaskBody     = 128 << 10 // a task holds its request for as long as it runs
	outcomeLifetime = time.Hour
)

// taskList holds the server's tasks, oldest first. They last only as long as the process.
type taskList struct {
	mu     sync.Mutex
	tasks  []*task
	closed bool
}

// add makes room by dropping the oldest task that has ended.
func (l *taskList) add(t *task) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return httpErrorf(http.StatusServiceUnavailable, "the server is stopping")
	}
	if len(l.tasks) == maxTasks {
		oldest := slices.IndexFunc(l.tasks, func(t *task) bool { return !t.endedAt().IsZero() })
		if oldest < 0 {
			return httpErrorf(http.StatusTooManyRequests, "the limit of %d running tasks is reached; cancel some, or try again shortly", maxTasks)
		}
		l.tasks = slices.Delete(l.tasks, oldest, oldest+1)
	}
	l.tasks = append(l.tasks, t)
	return nil
}

// all drops the outcomes that have expired, and returns the rest.
func (l *taskList) all() []*task {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = slices.DeleteFunc(l.tasks, func(t *task) bool {
		ended := t.endedAt()
		return !ended.IsZero() && time.Since(ended) > outcomeLifetime
	})
	return slices.Clone(l.tasks)
}

func (l *taskList) find(id string) (*task, error) {
	for _, t := range l.all() {
		if t.id == id {
			return t, nil
		}
	}
	return nil, fault.NotFound.Errorf("there is no task %.40q; it ended long ago, or the server has been restarted", id)
}

// close cancels every task, and refuses new ones.
func (l *taskList) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, t := range l.tasks {
		t.cancel()
	}
}

func (s *Server) listTasks(*call, none) ([]taskStatus, error) {
	running := []taskStatus{}
	for _, t := range s.tasks.all() {
		if status := t.describe(); status.State == taskRunning {
			running = append(running, status)
		}
	}
	return running, nil
}

func (s *Server) inspectTask(c *call, _ none) (taskStatus, error) {
	t, err := s.tasks.find(c.r.PathValue("id"))
	if err != nil {
		return taskStatus{}, err
	}
	return t.describe(), nil
}

func (s *Server) cancelTask(c *call, _ none) (none, error) {
	t, err := s.tasks.find(c.r.PathValue("id"))
	if err != nil {
		return none{}, err
	}
	t.cancel()
	return none{}, nil
}

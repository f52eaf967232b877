package github

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/actions/scaleset"
	"github.com/actions/scaleset/listener"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

// closeTimeout bounds the closing of the last session, so that a silent GitHub does not hold up the exit.
const closeTimeout = 10 * time.Second

// subscriber brings GitHub's messages to a pool, through one session after another.
type subscriber struct {
	service *service
	pool    *pool

	session   *scaleset.MessageSessionClient // nil unless one is open
	delays    backoff
	completed []*scaleset.JobCompleted // of the message that is being handled
}

// run listens until ctx ends, whatever GitHub answers.
func (s *subscriber) run(ctx context.Context) {
	defer s.closeLast(ctx)
	for {
		err := s.listen(ctx)
		if ctx.Err() != nil {
			return
		}
		delay := s.delays.next()
		if statusOf(err) == http.StatusConflict {
			event.Retryf(ctx, "GitHub has another session for this scale set, of another host or of a process that was killed; trying again in %s", delay)
		} else {
			event.Retryf(ctx, "cannot listen for jobs, and will try again in %s: %s", delay, s.service.describe(err))
		}
		if wait.Sleep(ctx, delay) != nil {
			return
		}
	}
}

// listen always opens a new session, since the listener begins with the counts that its session had when it was opened.
func (s *subscriber) listen(ctx context.Context) error {
	closeErr := s.close(ctx)
	if closeErr != nil && statusOf(closeErr)/100 != 4 { // the session may still be open, and would block the next
		return closeErr
	}
	s.session = nil
	if err := s.service.ensureSet(ctx); err != nil {
		return err
	}
	s.pool.wake.Raise() // runners can be registered now, even if another session is in the way
	owner, err := os.Hostname()
	if err != nil {
		return err
	}
	s.session, err = s.service.openSession(ctx, owner)
	if err != nil {
		return err
	}
	config := s.service.config
	messages, err := listener.New(checkedSession{s.session, s}, listener.Config{ScaleSetID: int(s.service.setID.Load()), MaxRunners: config.Max})
	if err != nil {
		return err
	}
	event.Noticef(ctx, "listening for jobs of %s with runs-on: %s", config.URL, config.Name)
	return messages.Run(ctx, s)
}

func (s *subscriber) close(ctx context.Context) error {
	if s.session == nil {
		return nil
	}
	return s.session.Close(ctx)
}

func (s *subscriber) closeLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := s.close(ctx); err != nil && statusOf(err) != http.StatusNotFound {
		event.Warnf(ctx, "the session stays open until GitHub ends it: %s", s.service.describe(err))
	}
}

func (s *subscriber) HandleJobStarted(ctx context.Context, job *scaleset.JobStarted) error {
	s.pool.jobStarted(ctx, job)
	return nil
}

// HandleJobCompleted keeps the news for the count that follows. Between the two, the pool would start a runner for a job that has ended.
func (s *subscriber) HandleJobCompleted(_ context.Context, job *scaleset.JobCompleted) error {
	s.completed = append(s.completed, job)
	return nil
}

func (s *subscriber) HandleDesiredRunnerCount(ctx context.Context, assigned int) (int, error) {
	s.pool.update(ctx, assigned, s.completed)
	s.completed = nil
	return assigned, nil
}

// checkedSession is a session as the listener may use it.
type checkedSession struct {
	*scaleset.MessageSessionClient
	subscriber *subscriber
}

// GetMessage offers no capacity while the pool drains.
func (c checkedSession) GetMessage(ctx context.Context, lastID, capacity int) (*scaleset.RunnerScaleSetMessage, error) {
	if c.subscriber.pool.isDraining() {
		capacity = 0
	}
	message, err := c.MessageSessionClient.GetMessage(ctx, lastID, capacity)
	if err != nil {
		return nil, err
	}
	if message != nil && message.Statistics == nil { // the listener would panic, also after each new delivery
		return nil, errors.Join(errors.New("GitHub sent a message without its counts of jobs"), c.DeleteMessage(ctx, message.MessageID))
	}
	c.subscriber.delays = backoff{}
	return message, nil
}

// AcquireJobs leaves jobs to others while the pool drains.
func (c checkedSession) AcquireJobs(ctx context.Context, requestIDs []int64) ([]int64, error) {
	if c.subscriber.pool.isDraining() {
		return nil, nil
	}
	return c.MessageSessionClient.AcquireJobs(ctx, requestIDs)
}

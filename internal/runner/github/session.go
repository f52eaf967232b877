package github

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/actions/scaleset"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

const (
	// closeTimeout bounds the closing of the last session, so that a silent GitHub does not hold up the exit.
	closeTimeout = 10 * time.Second
	// minPoll paces the polls, should something answer them at once and with no message.
	minPoll        = time.Second
	acquireTimeout = time.Minute
)

// subscriber brings GitHub's messages to a pool, through one session after another.
//
// It does not use the client's listener package. That acknowledges a message before it is handled,
// which delays each boot by a round trip, and loses the message at an error.
type subscriber struct {
	service *service
	pool    *pool

	session *scaleset.MessageSessionClient // nil unless one is open
	delays  backoff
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

// listen serves one session until its first error. A new one begins with current counts, so nothing is missed for long.
func (s *subscriber) listen(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	event.Noticef(ctx, "listening for jobs of %s with runs-on: %s", s.service.config.URL, s.service.config.Name)
	s.pool.update(ctx, &scaleset.RunnerScaleSetMessage{Statistics: s.session.Session().Statistics})
	lastID := 0
	for {
		began := time.Now()
		message, err := s.session.GetMessage(ctx, lastID, s.pool.capacity())
		if err != nil {
			return err
		}
		if message == nil {
			err = wait.Sleep(ctx, minPoll-time.Since(began))
		} else {
			lastID = message.MessageID
			err = s.handle(ctx, message)
		}
		if err != nil {
			return err
		}
		s.delays = backoff{}
	}
}

func (s *subscriber) open(ctx context.Context) error {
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
	return err
}

// handle acts on a message and then acknowledges it. GitHub sends it again if that fails.
func (s *subscriber) handle(ctx context.Context, message *scaleset.RunnerScaleSetMessage) error {
	s.pool.update(ctx, message)
	if len(message.JobAvailableMessages) > 0 && s.pool.capacity() > 0 {
		s.acquire(ctx, message.JobAvailableMessages)
	}
	return s.session.DeleteMessage(ctx, message.MessageID)
}

// acquire asks for the jobs that GitHub offers. It gives up in the end, since one such message would block all later ones.
func (s *subscriber) acquire(ctx context.Context, jobs []*scaleset.JobAvailable) {
	var ids []int64
	for _, job := range jobs {
		ids = append(ids, job.RunnerRequestID)
	}
	ctx, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	err := s.service.retry(ctx, "take the jobs that GitHub offers", func() error {
		_, err := s.session.AcquireJobs(ctx, ids)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		event.Warnf(ctx, "gave up on %d jobs that GitHub had offered", len(ids))
	}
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

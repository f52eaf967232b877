package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

// stepNoticeDelay is how long a step of our own in a guest goes unmentioned.
const stepNoticeDelay = 10 * time.Second

// noticeIfSlow tells the user what the guest is waited for to do, unless the returned function is called soon.
func noticeIfSlow(ctx context.Context, action string) (done func()) {
	notice := time.AfterFunc(stepNoticeDelay, func() { event.Noticef(ctx, "waiting for the guest to %s", action) })
	return func() { notice.Stop() }
}

// startupStep is a program of the guest that must answer before a command can run.
type startupStep struct {
	program string
	notice  time.Duration // long, since scripts read a command's stderr
	timeout time.Duration
}

var (
	shellStep = startupStep{program: "the guest's shell", notice: time.Minute, timeout: 5 * time.Minute}
	sudoStep  = startupStep{program: "sudo in the guest", notice: 30 * time.Second, timeout: 2 * time.Minute}
)

// beginStep gives the session up if the step has not ended in time. The returned function ends the step.
func (s *session) beginStep(step *startupStep) (end func()) {
	s.step.Store(step)
	notice := time.AfterFunc(step.notice, func() { event.Noticef(s.ctx, "waiting for %s to answer", step.program) })
	timeout := time.AfterFunc(step.timeout, func() {
		s.fail(fault.Timeout.Errorf("%s did not answer within %s", step.program, step.timeout))
	})
	return func() {
		notice.Stop()
		timeout.Stop()
		s.step.Store(nil)
	}
}

// whyGivenUp returns the cause of the session's end. If the caller's deadline passed in a startup step, it names that step.
func (s *session) whyGivenUp() error {
	cause := context.Cause(s.ctx)
	step := s.step.Load()
	if step != nil && errors.Is(cause, context.DeadlineExceeded) {
		return waitError{fmt.Errorf("%s does not answer", step.program), cause}
	}
	return cause
}

package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"cocoon-macos/internal/wait"
)

const (
	// A booting guest may refuse a good login: for refusalGrace after it first
	// answers, and, if we did not see it come up, only within bootTime of its start.
	refusalGrace = 20 * time.Second
	bootTime     = time.Minute
	// retryPause follows a login that failed.
	retryPause = 250 * time.Millisecond
)

// Wait returns once a login has run `true`. The error at ctx's end says what was last seen.
func Wait(ctx context.Context, target Target) (*Client, error) {
	return target.retry(ctx, func(c *Client) error {
		code, err := c.execute(ctx, Command{}, func(s *session) error { return s.requestExec("true") })
		if err == nil && code != 0 {
			err = fmt.Errorf("the guest's login shell exits with code %d", code)
		}
		return err
	})
}

// Open is Connect for a guest that may still be booting. A guest that has been
// logged in to since it started skips Wait's test command.
func Open(ctx context.Context, target Target) (*Client, error) {
	if !target.Booted() {
		return Wait(ctx, target)
	}
	return target.retry(ctx, func(*Client) error { return nil })
}

// WaitForBanner returns a connection on which the guest has begun to send its SSH banner, for another SSH client.
func WaitForBanner(ctx context.Context, target Target) (net.Conn, error) {
	w := newWaiter(target)
	conn, err := w.awaitBanner(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, w.timeoutError(ctx)
	}
	return conn, err
}

// OpenResumed is Open for a guest that has just been resumed, and so is past its boot.
func OpenResumed(ctx context.Context, target Target) (*Client, error) {
	target.resumed = true
	return Open(ctx, target)
}

// Booted reports whether the guest is known to be past its boot.
func (t Target) Booted() bool {
	return t.resumed || !t.LastLogin().IsZero()
}

// LastLogin returns the time of the latest login since QEMU started, or zero.
func (t Target) LastLogin() time.Time {
	pinned, err := readKnownHosts(t.HostKeyFile)
	if err != nil || !pinned.lastLogin.After(t.Started) {
		return time.Time{}
	}
	return pinned.lastLogin
}

// waiter is what has been learnt about a guest in one wait.
type waiter struct {
	Target
	last      error     // the latest failure
	wasBooted bool      // a login had worked before this wait
	sawBoot   bool      // SSH did not answer at first
	graceEnd  time.Time // until when refusals are retried
}

func newWaiter(t Target) *waiter {
	return &waiter{Target: t, wasBooted: t.Booted(), last: errors.New("the guest does not answer on its SSH port")}
}

func (w *waiter) timeoutError(ctx context.Context) error {
	return waitError{w.last, context.Cause(ctx)}
}

// waitError has the message of the last failed attempt, and unwraps to what ended the wait.
type waitError struct{ last, cause error }

func (e waitError) Error() string { return e.last.Error() }
func (e waitError) Unwrap() error { return e.cause }

func (t Target) retry(ctx context.Context, test func(*Client) error) (*Client, error) {
	if err := t.Login.Check(); err != nil {
		return nil, err
	}
	w := newWaiter(t)
	for {
		client, err := w.attempt(ctx, test)
		switch {
		case err == nil:
			return client, nil
		case ctx.Err() != nil:
			return nil, w.timeoutError(ctx)
		case errors.Is(err, ErrGone), errors.Is(err, errHostKey), errors.Is(err, ErrRefused) && time.Now().After(w.graceEnd):
			return nil, err
		}
		w.last = err
		_ = wait.Sleep(ctx, retryPause) // the next attempt reports ctx's end
	}
}

func (w *waiter) attempt(ctx context.Context, test func(*Client) error) (*Client, error) {
	conn, err := w.awaitBanner(ctx)
	if err != nil {
		return nil, err
	}
	if w.graceEnd.IsZero() && !w.wasBooted {
		w.graceEnd = time.Now().Add(refusalGrace)
		bootEnd := w.Started.Add(bootTime)
		if !w.sawBoot && bootEnd.Before(w.graceEnd) {
			w.graceEnd = bootEnd
		}
	}
	client, err := w.logIn(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := test(client); err != nil {
		_ = client.Close()
		return nil, err
	}
	return client, nil
}

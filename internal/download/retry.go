package download

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

const (
	// minAttempts matters where one attempt outlasts the patience, as a large upload does.
	minAttempts   = 4
	maxRetryAfter = 15 * time.Minute
	warnEvery     = 10 * time.Second
)

// ErrGaveUp marks a failure that may pass, but has outlasted the client's patience.
var ErrGaveUp = errors.New("gave up")

type transientError struct {
	error
	after time.Duration // what the server asked us to wait
}

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error as worth another attempt.
func Transient(err error) error { return transientError{error: err} }

// checkBusy returns an error for a response that asks to try again later, and nil for any other.
func checkBusy(resp *http.Response) error {
	code := resp.StatusCode
	if code != http.StatusRequestTimeout && code != http.StatusTooManyRequests && code < 500 || code == http.StatusNotImplemented {
		return nil
	}
	after := retryAfter(resp.Header.Get("Retry-After"), time.Now())
	if after > maxRetryAfter {
		return fmt.Errorf("%w and asks for a wait of %s; try again then", StatusError(resp), after.Round(time.Minute))
	}
	return transientError{StatusError(resp), after}
}

// StatusError describes an unexpected response by its host and status, since its URL may be secret.
func StatusError(resp *http.Response) error {
	return fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, date.Sub(now))
	}
	return 0
}

// withoutURL strips the URL that net/http adds to an error, since its query may be a secret.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return withoutURL(wrapped.Err)
	}
	return err
}

func (c *Client) now() time.Duration { return time.Since(c.began) }

// markProgress notes progress, which renews the patience of every request of the client.
func (c *Client) markProgress() { c.lastProgress.Store(int64(c.now())) }

// Retry calls step until it succeeds or fails for good. Transient errors end it only when
// no step of this client has made progress for as long as its patience.
func (c *Client) Retry(ctx context.Context, step func() error) error {
	var failed failureStreak
	for {
		if err := c.awaitRetryAfter(ctx); err != nil {
			return err
		}
		err := step()
		if err == nil {
			c.markProgress()
			return nil
		}
		if err := c.backOff(ctx, &failed, err); err != nil {
			return err
		}
	}
}

// failureStreak is a run of failures.
type failureStreak struct {
	count int
	since time.Duration
}

// backOff waits before the next attempt, or returns the error to give up with.
func (c *Client) backOff(ctx context.Context, failed *failureStreak, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err = withoutURL(err)
	transient, ok := errors.AsType[transientError](err)
	if !ok {
		return err
	}
	now := c.now()
	failed.count++
	if failed.count == 1 {
		failed.since = now
	}
	stuck := now - max(failed.since, time.Duration(c.lastProgress.Load()))
	if failed.count >= minAttempts && stuck > c.patience {
		return fmt.Errorf("%w after %s without progress: %w", ErrGaveUp, stuck.Round(time.Second), transient.error)
	}
	if until := int64(now + transient.after); transient.after > 0 && until > c.pausedUntil.Load() {
		c.pausedUntil.Store(until)
	}
	delay := c.patience >> max(3, 11-failed.count) // by default from 0.1 s, doubling up to 15 s
	delay = max(transient.after, delay/2+rand.N(delay/2+1))
	slog.Debug(fmt.Sprintf("%v; trying again in %s", err, delay))
	if stuck+delay > 2*time.Second && c.claimWarning(now) {
		event.Retryf(ctx, "%v; trying again in %s", err, max(time.Second, delay.Round(time.Second)))
	}
	return wait.Sleep(ctx, delay)
}

// claimWarning reports whether the caller may warn now. One connection in each warnEvery may.
func (c *Client) claimWarning(now time.Duration) bool {
	last := c.lastWarning.Load()
	if last != 0 && now-time.Duration(last) <= warnEvery {
		return false
	}
	return c.lastWarning.CompareAndSwap(last, int64(now))
}

// awaitRetryAfter waits out a Retry-After, whichever connection received it.
func (c *Client) awaitRetryAfter(ctx context.Context) error {
	return wait.Sleep(ctx, time.Duration(c.pausedUntil.Load())-c.now())
}

package registry

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/credentials/trace"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

const (
	// helperTimeout leaves time to type the passphrase that a helper may ask for.
	helperTimeout = time.Minute
	// helperNoticeAfter is how long a helper runs before the user is told of the wait.
	helperNoticeAfter = 3 * time.Second
	// helperExitWait is how long a killed helper has to go. A child of its own may keep its output open for ever.
	helperExitWait = time.Second
)

// withHelper runs a step on Docker's store of logins, which may start a credential helper. It ends
// the step after timeout, or helperTimeout for 0, and names the helper in any failure.
func withHelper[T any](ctx context.Context, timeout time.Duration, step func(context.Context) (T, error)) (T, error) {
	if timeout == 0 {
		timeout = helperTimeout
	}
	stepCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var started atomic.Pointer[string]
	stepCtx = trace.WithExecutableTrace(stepCtx, &trace.ExecutableTrace{ExecuteStart: func(name, _ string) { started.Store(&name) }})
	source := func() string {
		if name := started.Load(); name != nil {
			return "the credential helper " + *name
		}
		return dockerConfigPath()
	}
	notice := time.AfterFunc(helperNoticeAfter, func() { event.Noticef(ctx, "waiting up to %s for %s", timeout, source()) })
	defer notice.Stop()

	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := step(stepCtx)
		done <- outcome{value, err}
	}()
	result := outcome{err: context.DeadlineExceeded}
	select {
	case result = <-done:
	case <-stepCtx.Done():
		select {
		case result = <-done:
		case <-time.After(helperExitWait):
		}
	}

	err := result.err
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case stepCtx.Err() != nil:
		err = fault.Timeout.Errorf("%s did not answer in %s", source(), timeout)
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("%s is not installed; install it, or remove it from credsStore or credHelpers in %s", source(), dockerConfigPath())
	case started.Load() != nil:
		err = fmt.Errorf("%s failed: %.300q", source(), err.Error())
	}
	return result.value, err
}

// changeLogins is withHelper for a step without a result.
func changeLogins(ctx context.Context, timeout time.Duration, step func(context.Context) error) error {
	_, err := withHelper(ctx, timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, step(ctx) })
	return err
}

package power

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

const (
	// unaskedTimeout bounds the login to a resumed guest, and its refresh, when nobody asked to wait.
	unaskedTimeout = 15 * time.Second
	// refreshTimeout bounds the refresh of a guest that has logged in, however long the caller would wait for a boot.
	refreshTimeout = time.Minute
)

// AwaitReady does what follows a start and needs no lock. It waits for a login and the mounts if asked to, gives a
// resumed guest the time and fresh entropy, and adds the guest's address to started.
// If it logged in, it returns that connection, which the caller must close.
func AwaitReady(ctx context.Context, s *store.Store, started *Started, o spec.Start) (*guest.Client, error) {
	switch {
	case started.Resumed:
		return awaitResumed(ctx, s, started, o)
	case o.Wait:
		return awaitLogin(ctx, s, started, o)
	}
	return nil, nil
}

// awaitResumed is awaitLogin that does not take a guest which has reset, and booted, for the one that was saved.
func awaitResumed(ctx context.Context, s *store.Store, started *Started, o spec.Start) (client *guest.Client, err error) {
	err = bootwatch.DuringResume(ctx, s.Dir.Machine(started.Name).Path(state.EventLog), func(ctx context.Context) (err error) {
		client, err = awaitLogin(ctx, s, started, o)
		return err
	})
	if !errors.Is(err, bootwatch.ErrResetDuringResume) {
		return client, err
	}
	if client != nil {
		_ = client.Close()
	}
	if o.Wait || o.MustRefresh {
		return nil, fmt.Errorf("vm %q did not resume: %w", started.Name, err)
	}
	event.Warnf(ctx, "vm %q is booting cold: %v", started.Name, err)
	return nil, nil
}

func awaitLogin(ctx context.Context, s *store.Store, started *Started, o spec.Start) (*guest.Client, error) {
	timeout := unaskedTimeout
	if o.Wait {
		timeout = cmp.Or(o.WaitTimeout, spec.DefaultWaitTimeout)
	}
	client, err := logIn(ctx, s, *started, o.Wait, timeout)
	if err != nil && o.Wait {
		return nil, err
	}
	if err == nil && started.Resumed {
		err = wait.Within(ctx, min(timeout, refreshTimeout), "it did not finish", client.Refresh)
	}
	err = judgeRefresh(ctx, started.Name, err, o.MustRefresh)
	if err == nil && o.Wait {
		err = access.MountFolders(ctx, s, started.Name, client)
	}
	if err != nil {
		if client != nil {
			_ = client.Close()
		}
		return nil, err
	}
	if ip := s.Run(started.Name).IP; ip.IsValid() {
		started.IP = ip.String()
	}
	return client, nil
}

// judgeRefresh returns the error with which a start fails after its refresh. A failure that the start outlives is a warning.
func judgeRefresh(ctx context.Context, name string, failure error, required bool) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case failure == nil, errors.Is(failure, access.ErrEnded):
		return failure
	case required:
		return fmt.Errorf("vm %q would run with its old clock and entropy: %w", name, failure)
	}
	event.Warnf(ctx, "vm %q resumed with its old clock and entropy: %v", name, failure)
	return nil
}

func logIn(ctx context.Context, s *store.Store, started Started, awaitBoot bool, timeout time.Duration) (*guest.Client, error) {
	target, err := access.SSHTarget(ctx, s, started.Name, guest.Login{})
	if err != nil {
		return nil, err
	}
	if !awaitBoot {
		if err := access.CheckOnline(ctx, s, started.Name); err != nil {
			return nil, err
		}
	}
	open := guest.Wait
	if started.Resumed { // the refresh will show that commands run
		open = guest.OpenResumed
	}
	return access.AwaitSSH(ctx, s, started.Name, target, timeout, open)
}

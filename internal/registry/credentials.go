package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// Credentials finds the login for a registry.
type Credentials = auth.CredentialFunc

// Credential is one login.
type Credential = auth.Credential

// Fixed returns the Credentials that give this login to any registry.
func Fixed(login Credential) Credentials {
	return func(context.Context, string) (Credential, error) { return login, nil }
}

// Anonymous is the Credentials that have no login for any registry.
func Anonymous(context.Context, string) (auth.Credential, error) { return auth.EmptyCredential, nil }

// storedLogin is the login in Docker's config file or with its helpers. It is read each time that
// a registry wants it, since a helper may give one that lasts less long than a transfer.
type storedLogin struct {
	helperTimeout time.Duration
	offered       atomic.Bool // there was one to give to the registry
	givenUp       atomic.Bool // it could not be read, or was refused
}

// find is the Credentials. A failure is only a warning, since a public image needs no login.
func (s *storedLogin) find(ctx context.Context, host string) (auth.Credential, error) {
	if s.givenUp.Load() {
		return auth.EmptyCredential, nil
	}
	login, err := withHelper(ctx, s.helperTimeout, func(ctx context.Context) (auth.Credential, error) { return dockerLogin(ctx, host) })
	if ctx.Err() != nil {
		return auth.EmptyCredential, context.Cause(ctx)
	}
	if err != nil {
		event.Warnf(ctx, "going on without a login for %s: %v", host, err)
		s.givenUp.Store(!s.offered.Load()) // a helper that has worked may work again
		return auth.EmptyCredential, nil
	}
	if login != auth.EmptyCredential {
		s.offered.Store(true)
	}
	return login, nil
}

// readPublicly runs a step that reads. If the stored login is refused, it runs it again without,
// as an expired token must not keep anyone from a public image. No other request may be under way.
func (r *Repository) readPublicly(ctx context.Context, step func() error) error {
	refusal := r.retry(ctx, step)
	if !errors.Is(refusal, ErrDenied) || !r.stored.offered.Load() || r.stored.givenUp.Swap(true) {
		return refusal
	}
	r.auth.Cache = auth.NewCache()
	err := r.retry(ctx, step)
	if errors.Is(err, ErrDenied) || fault.KindOf(err) == fault.NotFound { // some registries hide a private repository
		return refusal
	}
	if err == nil {
		event.Warnf(ctx, "%s refused the stored login, so the pull goes on without it; renew it with %s, or drop it with %s",
			r.ref.Host, vocab.Login.On(r.ref.Host), vocab.Logout.On(r.ref.Host))
	}
	return err
}

func dockerLogin(ctx context.Context, host string) (auth.Credential, error) {
	path := dockerConfigPath()
	if path == "" {
		return auth.EmptyCredential, nil
	}
	store, err := readDockerConfig(path)
	if err != nil {
		return auth.EmptyCredential, err
	}
	login, err := credentials.Credential(store)(ctx, host)
	if err != nil && strings.Contains(err.Error(), "auth field") { // the rest of its text may quote the secret
		err = fmt.Errorf("its entry in %s is damaged; log in again", path)
	}
	return login, err
}

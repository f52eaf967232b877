package registry

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"cocoon-macos/internal/fault"
)

// ParseHost reads a registry's name as people give it: a host, or a URL or reference that begins with one.
func ParseHost(text string) (string, error) {
	host, ok := hostOf(text)
	if ok && !IsWebPage(unwrap(text)) {
		return host, nil
	}
	meant, cause := guess(text)
	meantHost, meantOK := hostOf(meant)
	switch {
	case ok && meantHost == host:
		return host, nil
	case meantOK && cause != "":
		return "", fault.Invalid.Errorf("that is not a registry's name: %s", formatHint(cause, meantHost))
	}
	return "", fault.Invalid.Errorf("that is not a registry's name; write it like ghcr.io or localhost:5000")
}

var schemePattern = regexp.MustCompile(`^[a-z]+://`)

func hostOf(text string) (host string, ok bool) {
	host = schemePattern.ReplaceAllString(strings.ToLower(unwrap(text)), "")
	host, _, _ = strings.Cut(host, "/")
	return host, len(host) <= MaxName && hostPattern.MatchString(host)
}

// Login checks a user and password with the registry at host, and stores them where Docker would.
func Login(ctx context.Context, host, user, password string, opts Options) error {
	if user == "" || password == "" || strings.Contains(user, ":") {
		return fault.Invalid.Errorf("a login needs a user name without a colon, and a password")
	}
	store, err := editDockerConfig()
	if err != nil {
		return err
	}
	login := auth.Credential{Username: user, Password: password}
	opts.Credentials = auth.StaticCredential(host, login)
	r, err := Open(ctx, Reference{Host: host}, opts)
	if err != nil {
		return err
	}
	defer r.Close()
	registry := remote.Registry{RepositoryOptions: remote.RepositoryOptions{Client: r.auth, Reference: r.remote.Reference, PlainHTTP: r.remote.PlainHTTP}}
	err = r.retry(ctx, func() error { return registry.Ping(ctx) })
	switch {
	case errors.Is(err, ErrDenied):
		return fmt.Errorf("%s refused the user name or the password", host)
	case fault.KindOf(err) == fault.NotFound:
		return fault.NotFound.Errorf("%s is not an OCI registry", host)
	case err != nil:
		return err
	}
	err = changeLogins(ctx, opts.HelperTimeout, func(ctx context.Context) error {
		return store.Put(ctx, credentials.ServerAddressFromRegistry(host), login)
	})
	if err != nil {
		return fmt.Errorf("cannot store the login: %w", err)
	}
	return nil
}

// Logout forgets the login for host. Having none is no error.
func Logout(ctx context.Context, host string) error {
	store, err := editDockerConfig()
	if err != nil {
		return err
	}
	if err := changeLogins(ctx, 0, func(ctx context.Context) error { return forget(ctx, store, host) }); err != nil {
		return fmt.Errorf("cannot remove the login: %w", err)
	}
	return nil
}

func forget(ctx context.Context, store *credentials.DynamicStore, host string) error {
	address := credentials.ServerAddressFromRegistry(host)
	// The file may spell the host as a URL, which Get accepts and Delete does not.
	for _, spelling := range []string{address, "https://" + host, "http://" + host, "https://" + host + "/", "https://" + host + "/v1/", "https://" + host + "/v2/"} {
		if login, err := store.Get(ctx, address); err == nil && login == auth.EmptyCredential {
			return nil
		}
		if err := store.Delete(ctx, spelling); err != nil {
			return err
		}
	}
	if login, _ := store.Get(ctx, address); login != auth.EmptyCredential {
		return fmt.Errorf("the login for %s is stored under another spelling; remove it from %s", host, store.ConfigPath())
	}
	return nil
}

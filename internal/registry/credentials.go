package registry

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
)

// Credentials finds the login for a registry.
type Credentials = auth.CredentialFunc

// CredentialsFrom returns the logins in Docker config files given by content, as in
// Kubernetes pull secrets. The first that has one for a host wins. No helper is run.
func CredentialsFrom(configs ...[]byte) (Credentials, error) {
	var stores []credentials.Store
	for _, config := range configs {
		store, err := credentials.NewMemoryStoreFromDockerConfig(plaintext.Decode(config))
		if err != nil { // its text may quote the secret
			return nil, fault.Invalid.Errorf("the credentials are not in the form of Docker's config.json")
		}
		stores = append(stores, store)
	}
	return credentials.Credential(credentials.NewStoreWithFallbacks(credentials.NewMemoryStore(), stores...)), nil
}

// dockerCredentials reads Docker's config file and asks its helpers, once a registry wants a login.
// A failure is only a warning, since a public image needs none.
func dockerCredentials() Credentials {
	var warn sync.Once
	return func(ctx context.Context, host string) (auth.Credential, error) {
		login, err := dockerLogin(ctx, host)
		if err != nil && ctx.Err() == nil {
			warn.Do(func() { slog.Warn(fmt.Sprintf("going on without a login for %s: %v", host, err)) })
		}
		return login, nil
	}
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

package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

const plainHTTPField vocab.Field = "plain_http"

// Options says how to reach a registry.
type Options struct {
	PlainHTTP     bool
	Credentials   Credentials   // nil for Docker's config file and helpers
	Patience      time.Duration // 0 for download.DefaultPatience
	HelperTimeout time.Duration // for a credential helper; 0 for a minute
}

// Repository is one reference in a registry. Close it after use.
type Repository struct {
	ref    Reference
	client *download.Client
	auth   *auth.Client
	remote *remote.Repository
	stored storedLogin // unused if the caller gave Credentials

	slowUpload time.Duration // an upload that fails after this long makes a push use fewer connections
	uploaded   atomic.Bool
}

// Open prepares requests for ref, which must have a host.
func Open(ctx context.Context, ref Reference, opts Options) (*Repository, error) {
	r := &Repository{ref: ref, client: download.NewClient(opts.Patience), slowUpload: time.Minute}
	if opts.Credentials == nil {
		r.stored.helperTimeout = opts.HelperTimeout
		opts.Credentials = r.stored.find
	}
	r.auth = &auth.Client{Client: r.client.HTTP, Cache: auth.NewCache(), Credential: opts.Credentials}
	r.remote = &remote.Repository{
		Client: r.auth, PlainHTTP: opts.PlainHTTP, MaxMetadataBytes: MaxManifest,
		Reference: registry.Reference{Registry: ref.Host, Repository: ref.Repository},
	}
	if !opts.PlainHTTP && isLoopback(ref.Host) {
		if err := r.retry(ctx, func() error { return r.chooseScheme(ctx) }); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// Close drops the connections.
func (r *Repository) Close() { r.client.Close() }

func isLoopback(host string) bool {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// chooseScheme turns TLS off for a registry that does not speak it.
func (r *Repository) chooseScheme(ctx context.Context) error {
	_, err := r.ping(ctx)
	if errors.Is(err, download.ErrPlainHTTP) {
		r.remote.PlainHTTP = true
		return nil
	}
	// Some plain servers hang up on a TLS hello. A TLS server that hung up by accident answers plain HTTP with 400.
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		r.remote.PlainHTTP = true
		if status, err := r.ping(ctx); err == nil && status != http.StatusBadRequest {
			return nil
		}
		r.remote.PlainHTTP = false
	}
	return err
}

// ping sends one request to the registry, and returns the status of any response.
func (r *Repository) ping(ctx context.Context) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url(""), nil)
	if err != nil {
		return 0, err
	}
	resp, err := r.client.HTTP.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, discard(resp)
}

// url returns the address of a path under the registry's API.
func (r *Repository) url(path string) string {
	scheme := "https"
	if r.remote.PlainHTTP {
		scheme = "http"
	}
	return scheme + "://" + r.remote.Reference.Host() + "/v2/" + path
}

// retry repeats a step after transient errors, and explains its final error to the user.
func (r *Repository) retry(ctx context.Context, step func() error) error {
	return r.explain(r.client.Retry(ctx, step))
}

// ErrDenied marks a registry's refusal of a wrong or missing login.
var ErrDenied = errors.New("denied access")

func (r *Repository) explain(err error) error {
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, download.ErrPlainHTTP):
		return vocab.Errorf("%w; pass %s if you trust the network", err, plainHTTPField)
	case isRefusal(err) && r.stored.offered.Load():
		return vocab.Errorf("%s %w to the stored login; check the name, or renew the login with %s", r.ref.Host, ErrDenied, vocab.Login.On(r.ref.Host))
	case isRefusal(err):
		return vocab.Errorf("%s %w; check the name, or run %s", r.ref.Host, ErrDenied, vocab.Login.On(r.ref.Host))
	case errors.Is(err, errdef.ErrNotFound), answered && answer.StatusCode == http.StatusNotFound:
		return fault.NotFound.Errorf("%s does not have it; check the name and the tag", r.ref.Host)
	case answered && len(answer.Errors) > 0: // without the URL, which may hold an upload's signed state
		return fmt.Errorf("%s answered %d: %.300q", r.ref.Host, answer.StatusCode, answer.Errors.Error())
	case answered:
		return fmt.Errorf("%s answered %d %s", r.ref.Host, answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	return err
}

// isRefusal reports whether a registry, or its token service, has refused a login or the lack of one.
func isRefusal(err error) bool {
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	if !answered {
		// oras-go has no sentinel for an identity token where the registry wants a password.
		return errors.Is(err, auth.ErrBasicCredentialNotFound) || err != nil && strings.Contains(err.Error(), "missing username or password")
	}
	// OAuth answers 400 to an identity token that has expired. The only other POST begins an upload.
	badGrant := answer.StatusCode == http.StatusBadRequest && answer.Method == http.MethodPost && !strings.Contains(answer.URL.Path, "/blobs/uploads")
	return badGrant || answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden
}

// discard reads the rest of a short answer, so that its connection can be used again.
func discard(resp *http.Response) error {
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10)
	return resp.Body.Close()
}

//go:build linux

package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cocoon-macos/internal/admission"
	"cocoon-macos/internal/userfile"
	"cocoon-macos/internal/vocab"
)

const (
	// The API server publishes the authorities of its clients here.
	authoritiesMap = "extension-apiserver-authentication"
	authoritiesKey = "client-ca-file"

	authoritiesTTL = 5 * time.Minute

	reviewTimeout = 15 * time.Second
	maxToken      = 64 << 10
)

var errAnonymous = errors.New("this node serves only callers with a certificate or a token that the cluster accepts")

// authorizer admits a caller whom the API server authenticates and allows to use nodes/proxy, as a kubelet does.
type authorizer struct {
	*node

	mu     sync.Mutex
	roots  *x509.CertPool
	loaded time.Time
}

func (a *authorizer) require(verb string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if !admission.Distrust(request) {
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), reviewTimeout)
		defer cancel()
		var allowed bool
		user, err := a.authenticate(ctx, request)
		if err == nil {
			allowed, err = a.authorize(ctx, user, verb)
		}
		switch {
		case errors.Is(err, errAnonymous):
			http.Error(response, err.Error(), http.StatusUnauthorized)
		case err != nil:
			slog.Warn("cannot check a caller: " + vocab.Explain(ctx, err))
			http.Error(response, "the API server could not be asked about the caller", http.StatusServiceUnavailable)
		case !allowed:
			http.Error(response, fmt.Sprintf("%q may not %s nodes/proxy of %q", user.Username, verb, a.name), http.StatusForbidden)
		default:
			end := admission.Trust(request)
			defer end()
			next.ServeHTTP(response, request)
		}
	})
}

func (a *authorizer) authenticate(ctx context.Context, request *http.Request) (user authenticationv1.UserInfo, err error) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if chain := request.TLS.PeerCertificates; len(chain) > 0 {
		user, err = a.certificateUser(ctx, chain)
	}
	token = strings.TrimSpace(token)
	hasToken := strings.EqualFold(scheme, "bearer") && token != "" && len(token) <= maxToken
	if user.Username == "" && hasToken {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		review, err = a.api.tokens.Create(ctx, review, metav1.CreateOptions{})
		if err == nil && review.Status.Authenticated {
			user = review.Status.User
		}
	}
	if err == nil && (user.Username == "" || user.Username == "system:anonymous") {
		err = errAnonymous
	}
	return user, err
}

// certificateUser returns the user of a certificate, who has no name if the cluster does not vouch for it.
func (a *authorizer) certificateUser(ctx context.Context, chain []*x509.Certificate) (user authenticationv1.UserInfo, err error) {
	opts := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if opts.Roots, err = a.authorities(ctx); err != nil {
		return user, err
	}
	for _, link := range chain[1:] {
		opts.Intermediates.AddCert(link)
	}
	if _, unknown := chain[0].Verify(opts); unknown == nil {
		subject := chain[0].Subject
		user = authenticationv1.UserInfo{Username: subject.CommonName, Groups: append([]string{"system:authenticated"}, subject.Organization...)}
	}
	return user, nil
}

// authorities returns the authorities of callers' certificates. It reads them again now and then, since a cluster may change them.
func (a *authorizer) authorities(ctx context.Context) (*x509.CertPool, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.loaded) < authoritiesTTL {
		return a.roots, nil
	}
	text, err := a.readAuthorities(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the authorities of callers' certificates (%w); apply deploy/rbac.yaml, or check --client-ca", err)
	}
	pool := x509.NewCertPool() // never nil, which would mean the system's authorities
	if !pool.AppendCertsFromPEM(text) {
		slog.Warn("no authority for callers' certificates was found, so the API server cannot reach logs, exec and port-forward; see --client-ca")
	}
	a.roots = pool
	a.loaded = time.Now()
	return pool, nil
}

func (a *authorizer) readAuthorities(ctx context.Context) ([]byte, error) {
	if a.clientCA != "" {
		return userfile.Read(ctx, a.clientCA, userfile.MaxPEM)
	}
	published, err := a.api.core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, authoritiesMap, metav1.GetOptions{})
	return []byte(valueOf(published).Data[authoritiesKey]), err
}

func (a *authorizer) authorize(ctx context.Context, user authenticationv1.UserInfo, verb string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Version: "v1", Resource: "nodes", Subresource: "proxy", Name: a.name},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := a.api.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

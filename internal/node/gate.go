//go:build linux

package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// The API server publishes the authorities of its clients here.
	authoritiesMap, authoritiesKey = "extension-apiserver-authentication", "client-ca-file"
	authoritiesLife                = 5 * time.Minute

	reviewTimeout = 15 * time.Second
	maxToken      = 64 << 10
)

var errAnonymous = errors.New("this node serves only callers with a certificate or a token that the cluster accepts")

// gate lets in the callers whom the API server knows, and allows to use nodes/proxy, as a kubelet does.
type gate struct {
	*node

	mu     sync.Mutex
	pool   *x509.CertPool
	loaded time.Time
}

func (g *gate) guard(verb string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), reviewTimeout)
		defer cancel()
		var allowed bool
		user, err := g.identify(ctx, request)
		if err == nil {
			allowed, err = g.allows(ctx, user, verb)
		}
		switch {
		case errors.Is(err, errAnonymous):
			http.Error(response, err.Error(), http.StatusUnauthorized)
		case err != nil:
			slog.Warn("cannot check a caller: " + err.Error())
			http.Error(response, "the API server could not be asked about the caller", http.StatusServiceUnavailable)
		case !allowed:
			http.Error(response, fmt.Sprintf("%q may not %s nodes/proxy of %q", user.Username, verb, g.name), http.StatusForbidden)
		default:
			next.ServeHTTP(response, request)
		}
	})
}

func (g *gate) identify(ctx context.Context, request *http.Request) (user authenticationv1.UserInfo, err error) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if chain := request.TLS.PeerCertificates; len(chain) > 0 {
		user, err = g.certified(ctx, chain)
	}
	if token = strings.TrimSpace(token); user.Username == "" && strings.EqualFold(scheme, "bearer") && token != "" && len(token) <= maxToken {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		if review, err = g.api.tokens.Create(ctx, review, metav1.CreateOptions{}); err == nil && review.Status.Authenticated {
			user = review.Status.User
		}
	}
	if err == nil && (user.Username == "" || user.Username == "system:anonymous") {
		err = errAnonymous
	}
	return user, err
}

// certified returns the user of a certificate, who has no name if the cluster does not vouch for it.
func (g *gate) certified(ctx context.Context, chain []*x509.Certificate) (user authenticationv1.UserInfo, err error) {
	opts := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if opts.Roots, err = g.authorities(ctx); err != nil {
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

// authorities reads them again now and then, since a cluster may change them.
func (g *gate) authorities(ctx context.Context) (*x509.CertPool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.loaded) < authoritiesLife {
		return g.pool, nil
	}
	text, err := g.readAuthorities(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the authorities of callers' certificates (%w); apply deploy/rbac.yaml, or check --client-ca", err)
	}
	pool := x509.NewCertPool() // never nil, which would mean the system's authorities
	if !pool.AppendCertsFromPEM(text) {
		slog.Warn("no authority for callers' certificates was found, so the API server cannot reach logs, exec and port-forward; see --client-ca")
	}
	g.pool, g.loaded = pool, time.Now()
	return pool, nil
}

func (g *gate) readAuthorities(ctx context.Context) ([]byte, error) {
	if g.clientCA != "" {
		return os.ReadFile(g.clientCA)
	}
	published, err := g.api.core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, authoritiesMap, metav1.GetOptions{})
	return []byte(valueOf(published).Data[authoritiesKey]), err
}

func (g *gate) allows(ctx context.Context, user authenticationv1.UserInfo, verb string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Version: "v1", Resource: "nodes", Subresource: "proxy", Name: g.name},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := g.api.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

//go:build linux

package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/gorilla/mux"
	"k8s.io/client-go/util/cert"

	"cocoon-macos/internal/admission"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/userfile"
)

// The limits that docs/fleet.md states.
const (
	maxHeaders        = 4 << 20 // a command comes in the URL
	maxConnections    = 2048
	maxAnonymous      = 1024           // connections whose caller has not been admitted
	maxAnonymousBytes = 2 * maxHeaders // of their unanswered requests together
)

// endpoint is where the API server comes for logs, exec and port-forward.
type endpoint struct {
	listener net.Listener
	handler  http.Handler
}

func (n *node) openEndpoint(ctx context.Context, pods *pods) (*endpoint, error) {
	certificate, err := n.certificate(ctx)
	if err != nil {
		return nil, err
	}
	auth := &authorizer{node: n}
	if _, err := auth.authorities(ctx); err != nil {
		return nil, err
	}
	listener, err := listenTLS(n.listen, certificate)
	if err != nil {
		return nil, fmt.Errorf("cannot use --listen: %w", err)
	}
	// Each route names its RBAC verb. The HTTP method would not do, since a WebSocket runs a command with a GET.
	routes := mux.NewRouter()
	routes.Handle("/containerLogs/{namespace}/{pod}/{container}", auth.require("get", pods.handler(serveLogs))).Methods(http.MethodGet)
	routes.Handle("/exec/{namespace}/{pod}/{container}", auth.require("create", pods.handler(serveExec)))
	routes.Handle("/portForward/{namespace}/{pod}", auth.require("create", pods.handler(servePortForward)))
	routes.NotFoundHandler = auth.require("get", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this node serves only logs, exec and port-forward", http.StatusNotImplemented)
	}))
	routes.MethodNotAllowedHandler = routes.NotFoundHandler
	return &endpoint{listener, routes}, nil
}

func listenTLS(address netip.AddrPort, certificate tls.Certificate) (net.Listener, error) {
	plain, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, err
	}
	limits := admission.Limits{Connections: maxConnections, Anonymous: maxAnonymous, AnonymousBytes: maxAnonymousBytes}
	return tls.NewListener(admission.Listen(plain, limits), &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12,
	}), nil
}

func (n *node) certificate(ctx context.Context) (tls.Certificate, error) {
	if n.tlsCert != "" {
		certificate, err := userfile.ReadKeyPair(ctx, n.tlsCert, n.tlsKey)
		if err != nil {
			err = fault.Invalid.Errorf("cannot use --tls-cert and --tls-key: %w", err)
		}
		return certificate, err
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(n.name, []net.IP{n.listen.Addr().AsSlice()}, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

func (e *endpoint) port() int32 {
	return int32(netip.MustParseAddrPort(e.listener.Addr().String()).Port())
}

func (e *endpoint) serve(ctx context.Context) error {
	server := &http.Server{
		Handler: e.handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: maxHeaders,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	admission.Configure(server)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(e.listener)
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// handler calls serve with the worker of the pod and container that a request names.
func (p *pods) handler(serve func(*worker, http.ResponseWriter, *http.Request)) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		names := mux.Vars(request)
		if w := p.find(names["namespace"], names["pod"]); w != nil {
			if pod, _ := w.snapshot(); names["container"] == "" || names["container"] == pod.Spec.Containers[0].Name {
				serve(w, response, request)
				return
			}
		}
		http.Error(response, "this node runs no such pod or container", http.StatusNotFound)
	})
}

// Package api is the HTTP front: the routes under /v1, and the web console. A handler
// decodes a request, makes one call and encodes the response. docs/api.md describes it.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	weighted "golang.org/x/sync/semaphore"

	"cocoon-macos/internal/admission"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/vocab"
)

// DefaultListen is where the server listens unless told.
const DefaultListen = "127.0.0.1:8470"

// Config is what `serve` takes.
type Config struct {
	Listen            string // ADDR:PORT, or a port on loopback
	TokenFile         string // made if missing; the state directory's own if empty
	CertFile, KeyFile string
	ProxyURL          string // what clients of a reverse proxy call this server
	Version           string
}

// Server answers for one state directory. All that it knows of VMs and images is on disk.
type Server struct {
	engine      *engine.Engine
	config      Config
	listener    net.Listener
	tls         *tls.Config
	hosts       allowedHosts
	credentials credentials

	requests, streams semaphore
	timeouts          timeouts
	largeBodies       *weighted.Weighted
	handlers          sync.WaitGroup // http.Server does not wait for WebSockets
	tasks             taskList
	linkRevoked       atomic.Bool // by a sign-out
	watcher           *watch.Watcher
	metrics           *metrics
	document          func() ([]byte, error)
}

// Listen checks the configuration, takes the port, and reads or makes the token.
func Listen(ctx context.Context, e *engine.Engine, config Config) (*Server, error) {
	s := &Server{
		engine: e.WithoutHostFiles(), config: config, watcher: watch.New(e), metrics: newMetrics(),
		requests: make(semaphore, maxRequests), streams: make(semaphore, maxStreams),
		largeBodies: weighted.NewWeighted(maxLargeBodies), timeouts: timeouts{headerTimeout, requestTimeout, idleTimeout},
	}
	s.document = sync.OnceValues(func() ([]byte, error) { return describe(s.routes(), config.Version) })
	var err error
	if s.hosts, s.tls, err = config.resolve(ctx); err != nil {
		return nil, err
	}
	if s.listener, err = bind(s.hosts.addr); err != nil {
		return nil, err
	}
	s.hosts.addr, _ = s.listener.Addr().(*net.TCPAddr)
	if s.credentials, err = loadCredentials(ctx, e, config.TokenFile); err != nil {
		_ = s.listener.Close()
		return nil, err
	}
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// TokenFile is the file that holds the bearer token.
func (s *Server) TokenFile() string { return s.credentials.file }

// Link signs a browser in for the next LinkLifetime. It does not hold the token.
func (s *Server) Link() string { return s.hosts.url() + "#code=" + s.credentials.code }

// Serve answers until ctx ends. That cancels the requests under way, and Serve returns once they are undone.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(vocab.With(ctx, spelling{}))
	defer cancel()
	server := &http.Server{
		Handler: s.handler(), TLSConfig: s.tls, BaseContext: func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaders, ReadHeaderTimeout: s.timeouts.header, ReadTimeout: s.timeouts.request, IdleTimeout: s.timeouts.idle,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	admission.Configure(server)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.watcher.Run(ctx)
		s.tasks.close()
		const undoTimeout = 3 * time.Minute
		shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
		defer cancel()
		if server.Shutdown(shutdownCtx) == nil {
			s.handlers.Wait()
		}
	}()
	var err error
	if s.tls != nil {
		err = server.ServeTLS(s.listener, "", "")
	} else {
		err = server.Serve(s.listener)
	}
	cancel()
	<-closed
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

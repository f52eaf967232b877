// Package remote is the far end of a pull or a push, on loopback: a registry and web
// server that misbehaves on request, and Debian's docker-registry behind the same front.
package remote

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Options describes a server.
type Options struct {
	TLS     bool
	Rate    int64         // bytes a second for each connection, either way; 0 for no cap
	Latency time.Duration // before each answer
	SlowOne int64         // one connection is this many times slower; when it closes, the next new one is

	Tokens   bool   // requests need a bearer token
	Redirect bool   // blobs are at signed URLs on a second host
	User     string // with Tokens, getting one needs this login; without, every request does
	Password string
}

// Fault stands between a request and the right answer, which next gives.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Request is one that a server received.
type Request struct {
	Method, Path string
	Header       http.Header
	Storage      bool // it came to the second host
}

// Server is a running server. It ends with its test.
type Server struct {
	URL  string
	Host string
	// CertFile holds its certificate, for SSL_CERT_FILE.
	CertFile string
	*Wire

	tb      testing.TB
	opts    Options
	storage string // the second host's URL
	folder  string // of a docker-registry

	mu        sync.Mutex
	content   map[string]content // by path
	manifests map[string]manifest
	fault     Fault
	requests  []Request
	epoch     int // tokens and signed URLs of earlier ones have expired
}

// New starts a read-only registry, which also serves plain files.
func New(tb testing.TB, opts Options) *Server {
	tb.Helper()
	s := newServer(tb, opts)
	if opts.Redirect {
		s.storage = s.listen(true, http.HandlerFunc(s.serveSigned)).URL
	}
	s.front(http.HandlerFunc(s.route))
	return s
}

func newServer(tb testing.TB, opts Options) *Server {
	return &Server{
		tb: tb, opts: opts, Wire: &Wire{rate: opts.Rate, slowOne: opts.SlowOne},
		content: map[string]content{}, manifests: map[string]manifest{},
	}
}

func (s *Server) front(handler http.Handler) {
	server := s.listen(false, handler)
	s.URL, s.Host = server.URL, server.Listener.Addr().String()
	if s.opts.TLS {
		s.CertFile = filepath.Join(s.tb.TempDir(), "ca.crt")
		s.must(os.WriteFile(s.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	}
}

func (s *Server) listen(storage bool, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, Request{r.Method, r.URL.Path, r.Header.Clone(), storage})
		s.mu.Unlock()
		time.Sleep(s.opts.Latency)
		handler.ServeHTTP(w, r)
	}))
	server.Listener = listener{server.Listener, s.Wire}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.opts.TLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	s.tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func (s *Server) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// Misbehave puts a fault before the content of blobs and files, or before every request
// to a docker-registry. nil ends it.
func (s *Server) Misbehave(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func (s *Server) withFault(w http.ResponseWriter, r *http.Request, next http.Handler) {
	s.mu.Lock()
	fault := s.fault
	s.mu.Unlock()
	if fault == nil {
		next.ServeHTTP(w, r)
		return
	}
	fault(w, r, next)
}

// Requests returns those received so far whose "METHOD /path" contains each of the words.
func (s *Server) Requests(words ...string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Method+" "+r.Path, word) })
	})
}

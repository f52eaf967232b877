package remote

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

const distributionConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: data}}
http: {net: unix, addr: registry.sock, secret: test}
`

// need returns the path of a program, or skips the test.
func need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		tb.Skipf("%s is not installed", program)
	}
	return path
}

// Distribution starts an empty docker-registry. It listens on a Unix socket, behind a front
// that adds only the counting, the caps, TLS and the faults. Tokens and Redirect do not apply.
func Distribution(tb testing.TB, opts Options) *Server {
	tb.Helper()
	s := newServer(tb, opts)
	folder := tb.TempDir()
	s.folder = folder
	config := distributionConfig
	if opts.User != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(opts.Password), bcrypt.MinCost)
		s.must(err)
		s.must(os.WriteFile(filepath.Join(folder, "htpasswd"), append([]byte(opts.User+":"), hash...), 0o600))
		config += "auth: {htpasswd: {realm: test, path: htpasswd}}\n"
	}
	s.must(os.WriteFile(filepath.Join(folder, "config.yml"), []byte(config), 0o600))
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return state.DialSocket(ctx, filepath.Join(folder, "registry.sock"))
	}
	s.awaitSocket(s.startDistribution(folder), dial)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 64},
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host
			r.SetXForwarded()
		},
	}
	s.front(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.withFault(w, r, proxy) }))
	return s
}

func (s *Server) startDistribution(folder string) (ended <-chan struct{}) {
	cmd := exec.CommandContext(s.tb.Context(), need(s.tb, "docker-registry"), "serve", "config.yml")
	cmd.Dir = folder
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := process.Output(s.tb.Context(), cmd)
		if s.tb.Context().Err() == nil {
			s.tb.Errorf("docker-registry ended: %v", err)
		}
	}()
	s.tb.Cleanup(func() { <-done })
	return done
}

func (s *Server) awaitSocket(ended <-chan struct{}, dial func(context.Context, string, string) (net.Conn, error)) {
	for deadline := time.After(5 * time.Minute); ; {
		if conn, err := dial(s.tb.Context(), "", ""); err == nil {
			_ = conn.Close()
			return
		}
		select {
		case <-ended:
			s.tb.FailNow()
		case <-deadline:
			s.tb.Fatal("docker-registry never listened")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

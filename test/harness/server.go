package harness

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Server is a running `serve`, on a free port of loopback.
type Server struct {
	URL   string // without the last slash
	Link  string
	Token string
	PID   int
	// Client keeps a connection for each of many goroutines.
	Client *http.Client
	// Stop ends the server with SIGTERM. The end of the test does so too.
	Stop func() Result
}

// Serve starts a server with the default token file.
func (h *Host) Serve(flags ...string) *Server {
	h.TB.Helper()
	cmd := h.Command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	stdout := Must[io.ReadCloser](h.TB)(cmd.StdoutPipe())
	running := h.Start(cmd)
	s := &Server{Client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}, Timeout: 2 * Patience}}
	s.PID = cmd.Process.Pid
	s.Stop = sync.OnceValue(func() Result {
		s.Client.CloseIdleConnections()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return running.Result()
	})
	h.TB.Cleanup(func() {
		if result := s.Stop(); result.Code != 0 || strings.Contains(result.Stderr, "panic") {
			h.TB.Errorf("serve exited with %d:\n%s", result.Code, result.Stderr)
		}
	})
	s.Link = strings.TrimSpace(Must[string](h.TB)(bufio.NewReader(stdout).ReadString('\n')))
	s.URL, _, _ = strings.Cut(s.Link, "/#")
	s.Token = strings.TrimSpace(string(Must[[]byte](h.TB)(os.ReadFile(filepath.Join(h.Dir, "api-token")))))
	return s
}

// Do sends a request with the token. The line is a method and a path, as in "GET /v1/vms".
func (s *Server) Do(ctx context.Context, line string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.Token)
	return s.Client.Do(request)
}

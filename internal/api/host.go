package api

import (
	"log/slog"
	"net/http"
	"os"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/state"
)

func (s *Server) doctor(x *exchange, _ none) ([]host.Check, error) {
	return s.m.Doctor(x.ctx), nil
}

func (s *Server) df(x *exchange, _ none) (gc.Usage, error) { return gc.Measure(x.ctx, s.m) }

type gcRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
}

func (s *Server) collect(x *exchange, in gcRequest) (gc.Report, error) {
	return gc.Collect(x.ctx, s.m, in.DryRun)
}

func (s *Server) verify(x *exchange, _ none) (gc.Verdict, error) {
	return gc.Verify(x.ctx, s.m, x.report)
}

type version struct {
	Version     string `json:"version"`
	StateFormat int    `json:"state_format"`
	Hostname    string `json:"hostname"`
}

func (s *Server) version(*exchange, none) (version, error) {
	hostname, err := os.Hostname()
	return version{s.config.Version, state.Format, hostname}, err
}

// health needs no token, so it does not say what is wrong.
func (s *Server) health(x *exchange, _ none) error {
	if _, err := os.ReadFile(s.m.Dir.FormatFile()); err != nil {
		slog.Warn("the state directory cannot be read: " + err.Error())
		return refuse(http.StatusInternalServerError, "the state directory cannot be read; see the server's log")
	}
	return x.answer([]byte("ok\n"))
}

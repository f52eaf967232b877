package api

import (
	"log/slog"
	"net/http"
	"os"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/host"
)

func (s *Server) doctor(c *call, _ none) ([]host.Check, error) {
	return s.engine.Doctor(c.ctx), nil
}

func (s *Server) df(c *call, _ none) (gc.Usage, error) { return s.engine.DiskUsage(c.ctx) }

type gcRequest struct {
	DryRun     bool `json:"dry_run,omitempty" jsonschema:"only report what would be removed"`
	BuildCache bool `json:"build_cache,omitempty" jsonschema:"remove every cached step of builds too"`
}

func (s *Server) collect(c *call, in gcRequest) (gc.Report, error) {
	return s.engine.CollectGarbage(c.ctx, gc.Options{DryRun: in.DryRun, BuildCache: in.BuildCache})
}

func (s *Server) verify(c *call, _ none) (gc.Verdict, error) {
	return s.engine.Verify(c.ctx)
}

type version struct {
	Version     string `json:"version" jsonschema:"the release of cocoon-macos"`
	StateFormat int    `json:"state_format" jsonschema:"the format of the state directory that this release writes"`
	Hostname    string `json:"hostname" jsonschema:"the name of the server's host"`
}

func (s *Server) version(*call, none) (version, error) {
	hostname, err := os.Hostname()
	return version{s.config.Version, engine.StateFormat, hostname}, err
}

// health needs no token, so it does not say what is wrong.
func (s *Server) health(c *call, _ none) error {
	if err := s.engine.CheckStateDir(); err != nil {
		slog.Warn("the state directory cannot be read: " + err.Error())
		return httpErrorf(http.StatusInternalServerError, "the state directory cannot be read; see the server's log")
	}
	return c.writeBody([]byte("ok\n"))
}

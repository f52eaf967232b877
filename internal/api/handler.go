package api

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"cocoon-macos/internal/admission"
	"cocoon-macos/internal/api/console"
	"cocoon-macos/internal/fault"
)

// contentPolicy lets the console load only its own files and call only this server.
// noVNC draws through data: URLs, and thumbnails are blobs since they need the token.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	pages := console.Handler()
	for _, rt := range s.routes() {
		mux.Handle(rt.pattern, s.routeHandler(rt))
	}
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET "+console.Prefix, pages)
	unknown := operation{run: func(c *call) error { return noRoute(mux, c) }}
	mux.Handle("/", s.routeHandler(route{id: "unknown", op: unknown}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.handlers.Add(1)
		defer s.handlers.Done()
		if s.credentials.check(r) == nil {
			end := admission.Trust(r)
			defer end()
		} else if !admission.Distrust(r) {
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if err := s.hosts.check(r); err != nil {
			reject := operation{public: true, run: func(*call) error { return err }}
			s.routeHandler(route{id: "unknown", op: reject}).ServeHTTP(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// routeHandler runs a route's operation, sends its error, and counts the call.
func (s *Server) routeHandler(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		c := newCall(w, r, rt.op)
		c.largeBodies = s.largeBodies
		defer func() {
			c.end()
			s.metrics.count(rt.id, c.status, time.Since(began))
			if r.Method != http.MethodGet && c.status < http.StatusBadRequest {
				s.watcher.ScanSoon()
			}
			// The path is not logged, since an image's may be a URL with a password.
			slog.Debug(fmt.Sprintf("%s answered %d to %s", rt.id, c.status, r.RemoteAddr))
		}()
		if err := s.authorizeAndRun(c, rt.op); err != nil {
			c.writeError(err)
		}
	}
}

// authorizeAndRun runs the operation if the token is right and no limit is reached.
func (s *Server) authorizeAndRun(c *call, op operation) error {
	if op.public {
		return op.run(c)
	}
	if err := s.credentials.check(c.r); err != nil {
		return err
	}
	if err := s.requests.acquire("requests at once"); err != nil {
		return err
	}
	defer s.requests.release()
	if op.isLongLived(c.media) {
		if err := s.streams.acquire("open streams"); err != nil {
			return err
		}
		defer s.streams.release()
	}
	return op.run(c)
}

// noRoute returns the error for a request that matches no route: 405 if its path has other methods, else 404.
func noRoute(mux *http.ServeMux, c *call) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: c.r.URL}); strings.HasPrefix(pattern, method) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return fault.NotFound.Errorf("there is no route %.200q; /v1/openapi.json lists them", c.r.URL.Path)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return httpErrorf(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", strings.Join(allowed, " or "), c.r.Method)
}

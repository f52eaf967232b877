package api

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"cocoon-macos/internal/api/console"
	"cocoon-macos/internal/fault"
)

// contentPolicy lets the console load only its own files and call only this server.
// noVNC draws through data: URLs, and thumbnails are blobs since they need the token.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (s *Server) handler() http.Handler {
	mux, pages := http.NewServeMux(), console.Handler()
	for _, rt := range s.routes() {
		mux.Handle(rt.pattern, s.answer(rt))
	}
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET "+console.Prefix, pages)
	mux.Handle("/", s.answer(route{id: "unknown", op: operation{run: func(x *exchange) error { return noRoute(mux, x) }}}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.handlers.Add(1)
		defer s.handlers.Done()
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if err := s.site.check(r); err != nil {
			s.answer(route{id: "unknown", op: operation{open: true, run: func(*exchange) error { return err }}})(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) answer(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		began, x := time.Now(), newExchange(w, r, rt.op)
		defer func() {
			x.end()
			s.metrics.count(rt.id, x.status, time.Since(began))
			if r.Method != http.MethodGet && x.status < http.StatusBadRequest {
				s.watcher.poke()
			}
			// Not the path: an image's may be a URL with a password.
			slog.Debug(fmt.Sprintf("%s answered %d to %s", rt.id, x.status, r.RemoteAddr))
		}()
		if err := s.admit(x, rt.op); err != nil {
			x.fail(err)
		}
	}
}

// admit runs the operation if the client may, and there is room.
func (s *Server) admit(x *exchange, op operation) error {
	if op.open {
		return op.run(x)
	}
	if err := s.keys.check(x.r); err != nil {
		return err
	}
	if err := s.requests.take("requests at once"); err != nil {
		return err
	}
	defer s.requests.free()
	if x.media != jsonType && x.media != pngType && x.media != metricsType || op.upload != "" {
		if err := s.streams.take("open streams"); err != nil {
			return err
		}
		defer s.streams.free()
	}
	return op.run(x)
}

func noRoute(mux *http.ServeMux, x *exchange) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: x.r.URL}); strings.HasPrefix(pattern, method) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return fault.NotFound.Errorf("there is no route %.200q; /v1/openapi.json lists them", x.r.URL.Path)
	}
	x.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", strings.Join(allowed, " or "), x.r.Method)
}

package remote

import (
	"bytes"
	"net/http"
	"sync/atomic"
)

// Times limits a fault to the first n requests that it sees.
func Times(n int64, fault Fault) Fault {
	var seen atomic.Int64
	return When(func(*http.Request) bool { return seen.Add(1) <= n }, fault)
}

// After spares the first n requests.
func After(n int64, fault Fault) Fault {
	var seen atomic.Int64
	return When(func(*http.Request) bool { return seen.Add(1) > n }, fault)
}

// When limits a fault to the requests that match.
func When(match func(*http.Request) bool, fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// Status answers with a code alone, and a Retry-After unless that is "".
func Status(code int, retryAfter string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		w.WriteHeader(code)
	}
}

// WithRange answers as if the request had this Range header; "" ignores Range.
func WithRange(byteRange string) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("Range", byteRange)
		next.ServeHTTP(w, r)
	}
}

// NoLength leaves out Content-Length.
func NoLength(w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(&filter{ResponseWriter: w, without: []string{"Content-Length"}}, r)
}

// NoETag leaves out the ETag.
func NoETag(w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(&filter{ResponseWriter: w, without: []string{"ETag"}}, r)
}

// Corrupt changes the last byte of each write of the body.
func Corrupt(w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(&filter{ResponseWriter: w, body: func(p []byte) (int, error) {
		p = bytes.Clone(p)
		p[len(p)-1]++
		return w.Write(p)
	}}, r)
}

// ResetAfter breaks the connection after n bytes of each body.
func ResetAfter(n int64) Fault {
	return cutAfter(func() *atomic.Int64 { return budget(n) }, func(*http.Request) { panic(http.ErrAbortHandler) })
}

// EndAfter ends each body after n bytes, as if that were all. Put NoLength before it for a clean end.
func EndAfter(n int64) Fault {
	return cutAfter(func() *atomic.Int64 { return budget(n) }, func(*http.Request) {})
}

// HangAfter falls silent, with the connections open, once n bytes of all bodies together are sent.
func HangAfter(n int64) Fault {
	left := budget(n)
	return cutAfter(func() *atomic.Int64 { return left }, func(r *http.Request) { <-r.Context().Done() })
}

// Until holds each request back until open is closed.
func Until(open <-chan struct{}) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-open:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// Both applies outer, and inside it inner.
func Both(outer, inner Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		outer(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner(w, r, next) }))
	}
}

func budget(n int64) *atomic.Int64 {
	var left atomic.Int64
	left.Store(n)
	return &left
}

func cutAfter(budget func() *atomic.Int64, then func(*http.Request)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		left := budget()
		next.ServeHTTP(&filter{ResponseWriter: w, body: func(p []byte) (int, error) {
			over := -left.Add(-int64(len(p)))
			if over <= 0 {
				return w.Write(p)
			}
			n, _ := w.Write(p[:max(0, int64(len(p))-over)])
			_ = http.NewResponseController(w).Flush()
			then(r)
			return n, http.ErrAbortHandler
		}}, r)
	}
}

// filter drops headers from an answer, or takes over its body.
type filter struct {
	http.ResponseWriter
	without []string
	body    func([]byte) (int, error)
}

func (f *filter) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func (f *filter) WriteHeader(code int) {
	for _, name := range f.without {
		f.Header().Del(name)
	}
	f.ResponseWriter.WriteHeader(code)
	_ = http.NewResponseController(f.ResponseWriter).Flush() // or net/http would add the length of a short body
}

func (f *filter) Write(p []byte) (int, error) {
	if f.body != nil {
		return f.body(p)
	}
	return f.ResponseWriter.Write(p)
}

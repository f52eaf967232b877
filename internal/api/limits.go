package api

import (
	"net/http"
	"time"
)

// The limits that docs/api.md states.
const (
	maxHeaders     = 32 << 10
	maxBody        = 4 << 20  // of JSON; an upload is bounded by the disk that it goes to
	maxOpenBody    = 1 << 10  // from a client that has shown no token
	smallBody      = 16 << 10 // a body up to this size does not count against maxLargeBodies
	maxLargeBodies = 64 << 20 // together, while they arrive
	maxConnections = 2048
	maxRequests    = 1024
	maxStreams     = 256

	maxAnonymous      = 1024    // connections that have shown no token
	maxAnonymousBytes = 2 << 20 // of their unanswered requests together

	headerTimeout     = 10 * time.Second
	requestTimeout    = 30 * time.Second // for the headers and a JSON body
	idleTimeout       = 2 * time.Minute
	stallTimeout      = 5 * time.Minute  // for an upload or a response that does not move
	heartbeatInterval = 15 * time.Second // keeps proxies from closing a quiet stream
)

// timeouts are those that close a connection on which no request is being answered.
type timeouts struct{ header, request, idle time.Duration }

// semaphore limits how many of something are in use. At the limit, acquire fails and does not wait.
type semaphore chan struct{}

func (s semaphore) acquire(what string) error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return httpErrorf(http.StatusTooManyRequests, "the limit of %d %s is reached; close some, or try again shortly", cap(s), what)
	}
}

func (s semaphore) release() { <-s }

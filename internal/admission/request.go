package admission

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

const (
	// requestCost is charged for an anonymous request beside its own bytes. In HTTP/2 a few bytes start a handler.
	requestCost = 8 << 10
	// maxFrame is the least that HTTP/2 allows. A buffer of a frame's stated size is made before the frame arrives.
	maxFrame = 16 << 10
	// maxStreams is the least that HTTP/2 recommends. A client with more requests opens another connection.
	maxStreams = 100
	// maxAnonymousForHTTP2 is how many anonymous connections there may be while a new one is offered HTTP/2.
	// One packet of it starts maxStreams handlers, before any of them can be charged.
	maxAnonymousForHTTP2 = 32
)

type connKey struct{}

// Configure prepares a server for a listener that Listen made.
func Configure(server *http.Server) {
	server.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: maxFrame, MaxConcurrentStreams: maxStreams}
	if server.TLSConfig != nil {
		server.TLSConfig = withHTTP1WhenCrowded(server.TLSConfig)
	}
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, unwrap(accepted))
	}
	server.ConnState = func(accepted net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			c := unwrap(accepted)
			c.listener.update(func() { c.listener.charge(c, -c.bytes) })
		}
	}
}

func withHTTP1WhenCrowded(config *tls.Config) *tls.Config {
	http1 := config.Clone()
	http1.NextProtos = []string{"http/1.1"}
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if unwrap(hello.Conn).listener.anonymousCount() > maxAnonymousForHTTP2 {
			return http1, nil
		}
		return nil, nil // the server's own
	}
	return config
}

func unwrap(accepted net.Conn) *conn {
	if secure, ok := accepted.(*tls.Conn); ok {
		accepted = secure.NetConn()
	}
	c, _ := accepted.(*conn)
	return c
}

// Trust marks a request that has shown credentials. Call end when it has been answered.
// Its connection is not closed for others, and stays trusted until an anonymous request uses it.
func Trust(r *http.Request) (end func()) {
	c, ok := r.Context().Value(connKey{}).(*conn)
	if !ok {
		return func() {}
	}
	c.listener.update(func() {
		c.trustedRequests++
		c.listener.removeAnonymous(c)
	})
	return func() { c.listener.update(func() { c.trustedRequests-- }) }
}

// Distrust marks a request that has shown no credentials. Its connection becomes anonymous again,
// since a proxy uses one connection for many clients. A trusted request that is under way prevents that.
// It reports whether the connection is still open. If not, the request must be dropped.
func Distrust(r *http.Request) (open bool) {
	c, ok := r.Context().Value(connKey{}).(*conn)
	if !ok {
		return true
	}
	c.listener.update(func() {
		open = !c.closed
		if c.trustedRequests == 0 {
			c.listener.addAnonymous(c)
			c.listener.charge(c, requestCost)
		}
	})
	return open
}

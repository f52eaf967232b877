// Package admission keeps clients without credentials from using up an HTTP server.
//
// A connection is anonymous until a request on it shows credentials. Anonymous connections have limits
// of their own. At a limit one of them is closed, so that a new client always gets its turn.
package admission

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/net/netutil"
)

// Limits bound the connections of one listener.
type Limits struct {
	Connections int // of all kinds; if none is anonymous, a further one waits
	Anonymous   int
	// AnonymousBytes bounds the unanswered requests of all anonymous connections together.
	// Parsed headers can take 20 times their length in memory.
	AnonymousBytes int
}

// ordinaryBytes is more than a client sends before its credentials are checked.
const ordinaryBytes = 64 << 10

type listener struct {
	net.Listener
	limits Limits

	mu             sync.Mutex // also guards the fields of each conn
	open           int
	anonymous      []*conn // oldest first
	anonymousBytes int
}

// Listen applies limits to a listener. The server must be prepared with Configure.
func Listen(inner net.Listener, limits Limits) net.Listener {
	// The one more is a new connection, for which an old one is then closed.
	return &listener{Listener: netutil.LimitListener(inner, limits.Connections+1), limits: limits}
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: inner, listener: l, source: sourceOf(inner.RemoteAddr())}
	l.update(func() {
		l.open++
		l.addAnonymous(c)
	})
	return c, nil
}

// sourceOf tells clients apart by address. In IPv6 one client has a whole /64.
func sourceOf(remote net.Addr) netip.Prefix {
	parsed, _ := netip.ParseAddrPort(remote.String()) // what is no IP address counts as one source
	address := parsed.Addr().Unmap()
	source, _ := address.Prefix(min(address.BitLen(), 64))
	return source
}

// update makes a change under the lock, and then closes anonymous connections until the limits hold.
func (l *listener) update(change func()) {
	var evicted []*conn
	l.mu.Lock()
	change()
	for c := l.nextToEvict(); c != nil; c = l.nextToEvict() {
		l.remove(c)
		evicted = append(evicted, c)
	}
	l.mu.Unlock()
	for _, c := range evicted {
		_ = c.Conn.Close()
	}
}

// nextToEvict returns nil if the limits hold.
func (l *listener) nextToEvict() *conn {
	count := len(l.anonymous)
	tooMany := count > l.limits.Anonymous || l.open > l.limits.Connections && count > 1
	if tooMany || l.anonymousBytes > l.limits.AnonymousBytes {
		return l.heaviest()
	}
	return nil
}

// heaviest returns the heaviest anonymous connection of the heaviest source, and the oldest of equals.
// So a flood from one address displaces only that address's connections.
func (l *listener) heaviest() *conn {
	totals := map[netip.Prefix]int{}
	for _, c := range l.anonymous {
		totals[c.source] += c.weight()
	}
	return slices.MaxFunc(l.anonymous, func(a, b *conn) int {
		if a.source != b.source {
			return totals[a.source] - totals[b.source]
		}
		return a.weight() - b.weight()
	})
}

func (l *listener) isClosed(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return c.closed
}

func (l *listener) anonymousCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.anonymous)
}

func (l *listener) addAnonymous(c *conn) {
	if !c.anonymous && !c.closed {
		c.anonymous = true
		l.anonymous = append(l.anonymous, c)
	}
}

func (l *listener) removeAnonymous(c *conn) {
	if c.anonymous {
		l.charge(c, -c.bytes)
		c.anonymous = false
		l.anonymous = slices.DeleteFunc(l.anonymous, func(other *conn) bool { return other == c })
	}
}

// charge counts bytes against a connection, if it is anonymous.
func (l *listener) charge(c *conn, bytes int) {
	if c.anonymous {
		c.bytes += bytes
		l.anonymousBytes += bytes
	}
}

func (l *listener) remove(c *conn) {
	if !c.closed {
		c.closed = true
		l.open--
		l.removeAnonymous(c)
	}
}

type conn struct {
	net.Conn
	listener *listener
	source   netip.Prefix

	anonymous, closed bool
	bytes             int // charged since it was last idle
	trustedRequests   int // under way
}

// weight is the same for all connections that have sent an ordinary amount. Otherwise a flood
// could fill the limit with small requests, and a real one would always be the heaviest.
func (c *conn) weight() int { return max(c.bytes, ordinaryBytes) }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.listener.update(func() { c.listener.charge(c, n) })
	if c.listener.isClosed(c) { // what it sent is not worth parsing
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: net.ErrClosed}
	}
	return n, err
}

func (c *conn) Close() error {
	c.listener.update(func() { c.listener.remove(c) })
	return c.Conn.Close()
}

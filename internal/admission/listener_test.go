package admission

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"testing"
)

// fakeConn has endless input, and records that it was closed.
type fakeConn struct {
	net.Conn
	from   string
	closed bool
}

func (f *fakeConn) Read(p []byte) (int, error) { return len(p), nil }

func (f *fakeConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(f.from), 1))
}

func (f *fakeConn) Close() error {
	f.closed = true
	return nil
}

// scene is a listener with no network behind it.
type scene struct {
	net.Listener
	t       *testing.T
	limited net.Listener
	server  http.Server
	clients []*fakeConn
}

func newScene(t *testing.T, limits Limits) *scene {
	s := &scene{t: t}
	s.limited = Listen(s, limits)
	s.server.TLSConfig = &tls.Config{}
	Configure(&s.server)
	return s
}

func (s *scene) Accept() (net.Conn, error) { return s.clients[len(s.clients)-1], nil }

func (s *scene) connect(from string, bytes int) net.Conn {
	s.clients = append(s.clients, &fakeConn{from: from})
	accepted, err := s.limited.Accept()
	if err != nil {
		s.t.Fatal(err)
	}
	_, _ = accepted.Read(make([]byte, bytes))
	return accepted
}

func (s *scene) requestOn(accepted net.Conn) *http.Request {
	return new(http.Request).WithContext(s.server.ConnContext(context.Background(), accepted))
}

// wantClosed takes the clients' numbers, which count from 0 in the order of their arrival.
func (s *scene) wantClosed(want ...int) {
	s.t.Helper()
	var closed []int
	for i, client := range s.clients {
		if client.closed {
			closed = append(closed, i)
		}
	}
	if !slices.Equal(closed, want) {
		s.t.Errorf("the closed connections are %v, want %v", closed, want)
	}
}

func TestAFloodDisplacesOnlyItsOwnSource(t *testing.T) {
	s := newScene(t, Limits{Connections: 10, Anonymous: 3, AnonymousBytes: 100})
	for _, from := range []string{"192.0.2.1", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4"} {
		s.connect(from, 0)
	}
	s.wantClosed(1, 2)
}

func TestAHugeUnansweredRequestGoesFirst(t *testing.T) {
	s := newScene(t, Limits{Connections: 10, Anonymous: 10, AnonymousBytes: 3 * ordinaryBytes})
	answered := s.connect("192.0.2.1", 3*ordinaryBytes)
	s.server.ConnState(answered, http.StateIdle)
	s.connect("192.0.2.1", ordinaryBytes)
	s.connect("192.0.2.1", 2*ordinaryBytes)
	s.wantClosed()
	s.connect("192.0.2.1", 1)
	s.wantClosed(2)
}

func TestSmallOldRequestsGiveWayToALargerNewOne(t *testing.T) {
	s := newScene(t, Limits{Connections: 10, Anonymous: 10, AnonymousBytes: 100})
	for _, from := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"} {
		s.connect(from, 25)
	}
	s.connect("192.0.2.5", 40)
	s.wantClosed(0, 1)
}

func TestTrustedConnectionsAreNeverClosedForOthers(t *testing.T) {
	s := newScene(t, Limits{Connections: 4, Anonymous: 4, AnonymousBytes: 100})
	for range 2 {
		trusted := s.connect("192.0.2.1", 90)
		Trust(s.requestOn(trusted))()
		_, _ = trusted.Read(make([]byte, 1000))
	}
	for range 4 {
		s.connect("192.0.2.1", 0)
	}
	s.wantClosed(2, 3)
}

func TestACrowdIsOfferedOnlyHTTP1(t *testing.T) {
	s := newScene(t, Limits{Connections: 100, Anonymous: 100, AnonymousBytes: 100})
	for count := 1; count <= maxAnonymousForHTTP2+1; count++ {
		config, err := s.server.TLSConfig.GetConfigForClient(&tls.ClientHelloInfo{Conn: s.connect("192.0.2.1", 0)})
		onlyHTTP1 := config != nil && slices.Equal(config.NextProtos, []string{"http/1.1"})
		if err != nil || onlyHTTP1 != (count > maxAnonymousForHTTP2) {
			t.Errorf("connection %d got %+v and %v", count, config, err)
		}
	}
}

func TestAnAnonymousRequestEndsTheTrustOfASharedConnection(t *testing.T) {
	s := newScene(t, Limits{Connections: 10, Anonymous: 10, AnonymousBytes: 2 * requestCost})
	request := s.requestOn(s.connect("192.0.2.1", 0))
	threeAnonymous := func() {
		for range 3 {
			Distrust(request)
		}
	}
	end := Trust(request)
	threeAnonymous()
	s.wantClosed()
	end()
	threeAnonymous()
	s.wantClosed(0)
}

package supervisor

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"cocoon-macos/internal/wait"
)

const (
	vncMaxHandshakes        = 32 // QEMU's own limit
	vncMaxHandshakesPerPeer = 8
	vncMaxPeers             = 4096
	vncFirstDelay           = 500 * time.Millisecond
	vncMaxDelay             = 10 * time.Second
	vncMemory               = 15 * time.Minute
)

// vncGate limits how many handshakes are open, and how fast an address may try passwords.
type vncGate struct {
	mu         sync.Mutex
	handshakes int
	peers      map[netip.Prefix]*vncPeer
}

type vncPeer struct {
	handshakes int // guarded by the gate

	// Whoever holds the turn owns the fields below; with no handshake open, the gate does.
	turn     chan struct{}
	delay    time.Duration
	failedAt time.Time
}

// vncVisitor is one open handshake.
type vncVisitor struct {
	gate *vncGate
	peer *vncPeer
}

func newVNCGate() *vncGate { return &vncGate{peers: map[netip.Prefix]*vncPeer{}} }

// vncOrigin counts an IPv6 network as one address, since one machine can use all of it.
func vncOrigin(remote net.Addr) netip.Prefix {
	parsed, _ := netip.ParseAddrPort(remote.String()) // all others share the zero prefix
	addr := parsed.Addr().Unmap()
	origin, _ := addr.Prefix(min(addr.BitLen(), 64))
	return origin
}

func (g *vncGate) admit(remote net.Addr) (*vncVisitor, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handshakes >= vncMaxHandshakes {
		return nil, false
	}
	peer := g.peer(vncOrigin(remote))
	if peer.handshakes >= vncMaxHandshakesPerPeer {
		return nil, false
	}
	g.handshakes++
	peer.handshakes++
	return &vncVisitor{g, peer}, true
}

func (g *vncGate) peer(origin netip.Prefix) *vncPeer {
	if g.peers[origin] == nil && len(g.peers) >= vncMaxPeers {
		maps.DeleteFunc(g.peers, func(_ netip.Prefix, p *vncPeer) bool { return p.handshakes == 0 && p.forgiven() })
		if len(g.peers) >= vncMaxPeers {
			origin = netip.Prefix{} // newcomers share one record, so a flood erases nobody's failures
		}
	}
	if g.peers[origin] == nil {
		g.peers[origin] = &vncPeer{turn: make(chan struct{}, 1)}
	}
	return g.peers[origin]
}

func (p *vncPeer) forgiven() bool { return time.Since(p.failedAt) > vncMemory }

func (v *vncVisitor) leave() {
	v.gate.mu.Lock()
	defer v.gate.mu.Unlock()
	v.gate.handshakes--
	v.peer.handshakes--
}

// try runs check when the address may try a password. The wait comes before the check,
// and one connection at a time, so neither hanging up nor opening more shortens it.
func (v *vncVisitor) try(ctx context.Context, check func() (accepted bool)) error {
	p := v.peer
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.forgiven() {
		p.delay = 0
	}
	if err := wait.Sleep(ctx, time.Until(p.failedAt.Add(p.delay))); err != nil {
		return err
	}
	if check() {
		p.failedAt = time.Time{}
	} else {
		p.delay, p.failedAt = min(max(2*p.delay, vncFirstDelay), vncMaxDelay), time.Now()
	}
	return nil
}

package network

import (
	"net/netip"
	"time"
)

const (
	eagerInterval = 100 * time.Millisecond
	eagerRounds   = 100
	lazyInterval  = 2 * time.Second
	rivalRounds   = 20
)

// tracker decides which address the guest has. A lease is only a reason to ask;
// an address counts once the guest has used it in ARP.
type tracker struct {
	current  netip.Addr // what the guest has been seen to use
	expected netip.Addr // its lease, or what it had before
	rival    netip.Addr // another that it uses, which wins if current has gone silent
	rounds   int        // questions since the last news
}

// usable excludes the address that a guest gives itself for want of a lease.
func usable(addr netip.Addr) bool { return addr.Is4() && addr.IsGlobalUnicast() }

func (t *tracker) expect(addr netip.Addr) {
	if usable(addr) {
		t.expected, t.rounds = addr, 0
	}
}

func (t *tracker) claim(addr netip.Addr) {
	switch {
	case !usable(addr):
	case !t.current.IsValid(), addr == t.current, addr == t.expected:
		t.current, t.rival = addr, netip.Addr{}
	case !t.rival.IsValid():
		t.rival, t.rounds = addr, 0
	}
}

// doubt withdraws the address until the guest uses it again.
func (t *tracker) doubt() {
	t.expect(t.current)
	t.current, t.rival = netip.Addr{}, netip.Addr{}
}

// question returns the address to ask the guest about, if there is one.
func (t *tracker) question() (netip.Addr, bool) {
	if t.rival.IsValid() {
		return t.current, true
	}
	return t.expected, t.expected.IsValid() && t.expected != t.current
}

// asked counts a question.
func (t *tracker) asked() {
	if t.rounds++; t.rival.IsValid() && t.rounds > rivalRounds {
		t.current, t.rival = t.rival, netip.Addr{}
	}
}

// interval is the time from one question to the next.
func (t *tracker) interval() time.Duration {
	if t.rounds > eagerRounds {
		return lazyInterval
	}
	return eagerInterval
}

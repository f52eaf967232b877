package usernet

import (
	"io"
	"net/netip"
	"testing"

	"cocoon-macos/internal/egress"
)

// The gate only decides, so nothing here is dialled.
func TestPublicRefusesTheHostBehindNAT64Too(t *testing.T) {
	own := netip.MustParseAddr("11.0.0.1")
	g := newGate(Rules{Policy: egress.Policy{Mode: egress.Public}}, surroundings{
		log: io.Discard, names: loadNames(new(lockedBuffer)), isOnHost: func(addr netip.Addr) bool { return addr == own },
	})
	for to, want := range map[string]bool{"11.0.0.1:80": false, "[64:ff9b::b00:1]:80": false, "[64:ff9b::b00:2]:80": true} {
		if got := g.decide(&flow{protocol: TCP, to: netip.MustParseAddrPort(to)}); got.Allowed != want {
			t.Errorf("%s: %+v", to, got)
		}
	}
}

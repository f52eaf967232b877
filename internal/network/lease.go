package network

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/types"
)

// Lease is what DHCP tells the guest beside its address.
type Lease struct {
	Bits   int          `json:"bits"` // of the subnet mask
	Routes []Route      `json:"routes,omitempty"`
	DNS    []netip.Addr `json:"dns,omitempty"`
	Domain string       `json:"domain,omitempty"`
	Search []string     `json:"search,omitempty"`
}

// Route leads to a network through a gateway, or directly if Via is not valid.
type Route struct {
	To  netip.Prefix `json:"to"`
	Via netip.Addr   `json:"via,omitzero"`
}

// newLease describes the first IPv4 address of p. Its routes are those that the plugins
// really installed: their result leaves out the ones that reach the gateway.
func newLease(p interfaceConfig, dns types.DNS) (netip.Addr, Lease) {
	i := slices.IndexFunc(p.addresses, func(address netip.Prefix) bool { return address.Addr().Is4() })
	if i < 0 {
		return netip.Addr{}, Lease{}
	}
	subnet := p.addresses[i].Masked()
	var direct, routed []Route
	for _, route := range p.routes {
		switch {
		case route.To == subnet && !route.Via.IsValid(): // implied by the subnet mask
		case route.To == subnet && subnet.Bits() < 32:
			// The guest takes its subnet to be on the link, and only a longer prefix overrules that.
			for _, half := range halves(subnet) {
				routed = append(routed, Route{half, route.Via})
			}
		case route.Via.IsValid():
			routed = append(routed, route)
		default:
			direct = append(direct, route)
		}
	}
	return p.addresses[i].Addr(), Lease{
		Bits: subnet.Bits(), Routes: append(direct, routed...),
		DNS: usableServers(dns.Nameservers), Domain: dns.Domain, Search: dns.Search,
	}
}

func halves(subnet netip.Prefix) [2]netip.Prefix {
	bits := subnet.Bits()
	upper := subnet.Addr().As4()
	upper[bits/8] |= 0x80 >> (bits % 8)
	return [2]netip.Prefix{netip.PrefixFrom(subnet.Addr(), bits+1), netip.PrefixFrom(netip.AddrFrom4(upper), bits+1)}
}

func usableServers(servers []string) []netip.Addr {
	var usable []netip.Addr
	for _, server := range servers {
		if addr, err := netip.ParseAddr(server); err == nil && addr.Is4() && !addr.IsLoopback() && !addr.IsUnspecified() {
			usable = append(usable, addr)
		}
	}
	return usable
}

// hostNameServers returns the host's DNS servers, for a network that names none.
// Behind systemd's stub on loopback, which a guest cannot reach, the second file has the real servers.
func hostNameServers() []netip.Addr {
	for _, path := range []string{ResolvConf, "/run/systemd/resolve/resolv.conf"} {
		if usable := usableServers(NameServers(path)); len(usable) > 0 {
			return usable
		}
	}
	return nil
}

// ResolvConf is the file that names the host's DNS servers.
const ResolvConf = "/etc/resolv.conf"

// NameServers returns the addresses in a resolv.conf file, as they are written there.
func NameServers(path string) (servers []string) {
	text, _ := os.ReadFile(path) // a missing file names no server
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			servers = append(servers, words[1])
		}
	}
	return servers
}

package egress

import (
	"net/netip"
	"slices"
)

// The addresses at which a guest finds the host's loopback.
var (
	Gateway4 = netip.MustParseAddr("10.0.2.2")
	Gateway6 = netip.MustParseAddr("fec0::2")
)

// IsGateway reports whether addr stands for the host's loopback.
func IsGateway(addr netip.Addr) bool { return addr == Gateway4 || addr == Gateway6 }

// globalIPv6 holds every public IPv6 address, apart from those of NAT64.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

// nat64 holds the addresses that a translator turns into the IPv4 address in their last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// special lists the ranges that IANA's special-purpose registries do not give to the Internet's hosts.
var special = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this host
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("100.64.0.0/10"),    // carriers' NAT, and Tailscale
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // not IANA's: Azure's services for the host
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local, with the clouds' metadata
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocols
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarks
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("224.0.0.0/3"),      // multicast, reserved and broadcast
	netip.MustParsePrefix("2001::/23"),        // protocols, with Teredo
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4, which can wrap any IPv4 address
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// FinalAddress returns the address that a packet for addr ends up at.
func FinalAddress(addr netip.Addr) netip.Addr {
	if nat64.Contains(addr) {
		bytes := addr.As16()
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return addr.Unmap()
}

// allPublic reports whether every address of a range is one of the Internet's.
func allPublic(addresses netip.Prefix) bool {
	if addresses.Addr().Is6() && !includes(globalIPv6, addresses) {
		return false
	}
	return !slices.ContainsFunc(special, addresses.Overlaps)
}

func isPublic(addr netip.Addr) bool {
	addr = FinalAddress(addr)
	return addr.IsValid() && allPublic(netip.PrefixFrom(addr, addr.BitLen()))
}

// isDialable is false for what would reach the host's loopback by another way than the gateway, or reach many hosts.
func isDialable(addr netip.Addr) bool {
	thisNetwork := addr.Is4() && addr.As4()[0] == 0
	return (addr.IsGlobalUnicast() || addr.Is4() && addr.IsLinkLocalUnicast()) && !addr.Is4In6() && !thisNetwork
}

func includes(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

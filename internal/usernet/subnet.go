// Package usernet is the network of a user-mode guest: its gateway, DHCP server and DNS server, built on gVisor's netstack.
//
// It reads the frames of a guest that may be hostile, so it runs in a confined process of its own; see Main.
// Each flow of the guest's becomes a socket of the host's, if the VM's egress policy allows it.
// Other processes reach the guest through a private socket; see Client.
package usernet

import (
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/mount"
)

// The addresses are those of QEMU's slirp, which guests in saved RAM and in images remember.
var (
	subnet4     = netip.MustParsePrefix("10.0.2.0/24")
	nameServer4 = netip.MustParseAddr("10.0.2.3")
	guest4      = netip.MustParseAddr("10.0.2.15")

	subnet6     = netip.MustParsePrefix("fec0::/64")
	nameServer6 = netip.MustParseAddr("fec0::3")
	router6     = netip.MustParseAddr("fe80::2")

	// ownAddresses are those at which the stack itself answers.
	ownAddresses = []netip.Addr{egress.Gateway4, nameServer4, mount.Address, egress.Gateway6, nameServer6, router6}
)

const mtu = 1500

// macOf returns the MAC of one of the stack's own addresses. It follows slirp's scheme.
func macOf(addr netip.Addr) tcpip.LinkAddress {
	bytes := addr.AsSlice()
	if addr.Is4() {
		return tcpip.LinkAddress("\x52\x55" + string(bytes))
	}
	return tcpip.LinkAddress("\x52\x56" + string(bytes[12:]))
}

// leavesSubnet reports whether a packet for addr is for the host or the world beyond it.
func leavesSubnet(addr netip.Addr) bool {
	onLink := subnet4.Contains(addr) || subnet6.Contains(addr) || addr.Is6() && addr.IsLinkLocalUnicast()
	toMany := addr.IsMulticast() || toStack(addr) == header.IPv4Broadcast
	return egress.IsGateway(addr) || !onLink && !toMany
}

// onHost returns the address that the host must dial for a guest's destination.
func onHost(to netip.AddrPort) netip.AddrPort {
	switch to.Addr() {
	case egress.Gateway4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), to.Port())
	case egress.Gateway6:
		return netip.AddrPortFrom(netip.IPv6Loopback(), to.Port())
	}
	return to
}

func toStack(addr netip.Addr) tcpip.Address { return tcpip.AddrFromSlice(addr.AsSlice()) }

func fromStack(addr tcpip.Address) netip.Addr {
	converted, _ := netip.AddrFromSlice(addr.AsSlice()) // the stack's addresses have 4 or 16 bytes
	return converted
}

func familyOf(addr netip.Addr) tcpip.NetworkProtocolNumber {
	if addr.Is4() {
		return header.IPv4ProtocolNumber
	}
	return header.IPv6ProtocolNumber
}

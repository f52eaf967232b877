package usernet

import (
	"context"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/wait"
)

// This file tells the guest about its subnet: ARP, DHCP, and IPv6's neighbour discovery.
// The stack's own ARP is no use here. It poses as every address, so it would claim the guest's too.

const (
	advertisementInterval = 10 * time.Minute
	routerLifetime        = 3 * advertisementInterval
	prefixLifetime        = 24 * time.Hour
)

func (n *Network) receiveARP(arp header.ARP) {
	if !arp.IsValid() {
		return
	}
	sender := netip.AddrFrom4([4]byte(arp.ProtocolAddressSender()))
	target := netip.AddrFrom4([4]byte(arp.ProtocolAddressTarget()))
	if sender == guest4 {
		n.presence.announce()
	}
	if arp.Op() == header.ARPRequest && slices.Contains(ownAddresses, target) {
		n.sendARP(header.ARPReply, target, sender, arp.HardwareAddressSender())
	}
}

func (n *Network) sendARP(op header.ARPOp, from, to netip.Addr, toMAC []byte) {
	arp := header.ARP(make([]byte, header.ARPSize))
	arp.SetIPv4OverEthernet()
	arp.SetOp(op)
	copy(arp.HardwareAddressSender(), macOf(from))
	copy(arp.ProtocolAddressSender(), from.AsSlice())
	copy(arp.HardwareAddressTarget(), toMAC)
	copy(arp.ProtocolAddressTarget(), to.AsSlice())
	n.link.send(header.ARPProtocolNumber, arp)
}

func (n *Network) answerDHCP(message []byte) {
	request, err := dhcpv4.FromBytes(message)
	if err != nil {
		return
	}
	// Every guest gets a route and a DNS server, whatever its policy. That can change while the lease lasts.
	defaultRoute := network.Route{To: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Via: egress.Gateway4}
	lease := network.Lease{Bits: subnet4.Bits(), Routes: []network.Route{defaultRoute}, DNS: []netip.Addr{nameServer4}}
	server := network.DHCPServer{Address: egress.Gateway4, Guest: guest4, Lease: lease}
	if reply := server.Reply(request); reply != nil {
		n.send(udpPacket(netip.AddrPortFrom(server.Address, dhcpv4.ServerPort), server.Recipient(reply), reply.ToBytes()))
	}
}

var allNodes = netip.IPv6LinkLocalAllNodes()

func (n *Network) answerNeighbourSolicitation(p packet) {
	if len(p.payload) < header.ICMPv6NeighborSolicitMinimumSize {
		return
	}
	target := fromStack(header.NDPNeighborSolicit(header.ICMPv6(p.payload).MessageBody()).TargetAddress())
	if !slices.Contains(ownAddresses, target) || p.from.IsUnspecified() {
		return
	}
	options := header.NDPOptionsSerializer{header.NDPTargetLinkLayerAddressOption(macOf(target))}
	message := header.ICMPv6(make([]byte, header.ICMPv6NeighborAdvertMinimumSize+options.Length()))
	message.SetType(header.ICMPv6NeighborAdvert)
	advertisement := header.NDPNeighborAdvert(message.MessageBody())
	advertisement.SetRouterFlag(true)
	advertisement.SetSolicitedFlag(true)
	advertisement.SetOverrideFlag(true)
	advertisement.SetTargetAddress(toStack(target))
	advertisement.Options().Serialize(options)
	n.send(icmpPacket(target, p.from, message))
}

// advertiseRouter offers the guest a default route, and a prefix in which to pick its addresses (RFC 4861, 4.2).
func (n *Network) advertiseRouter() {
	const (
		guestHopLimit       = 64
		onLinkAndAutonomous = 0xc0
	)
	seconds := func(d time.Duration) uint32 { return uint32(d / time.Second) }
	prefix := []byte{byte(subnet6.Bits()), onLinkAndAutonomous}
	prefix = binary.BigEndian.AppendUint32(prefix, seconds(prefixLifetime)) // valid
	prefix = binary.BigEndian.AppendUint32(prefix, seconds(prefixLifetime)) // preferred
	prefix = binary.BigEndian.AppendUint32(prefix, 0)                       // reserved
	prefix = append(prefix, subnet6.Addr().AsSlice()...)
	options := header.NDPOptionsSerializer{header.NDPSourceLinkLayerAddressOption(macOf(router6)), header.NDPPrefixInformation(prefix)}

	message := header.ICMPv6(make([]byte, header.ICMPv6HeaderSize+header.NDPRAMinimumSize+options.Length()))
	message.SetType(header.ICMPv6RouterAdvert)
	body := message.MessageBody()
	body[0] = guestHopLimit
	binary.BigEndian.PutUint16(body[2:], uint16(seconds(routerLifetime)))
	header.NDPRouterAdvert(body).Options().Serialize(options)
	n.send(icmpPacket(router6, allNodes, message))
}

// keepAdvertising renews the guest's route. It begins at once, since a resumed guest does not ask.
func (n *Network) keepAdvertising(ctx context.Context) error {
	for {
		n.advertiseRouter()
		if err := wait.Sleep(ctx, advertisementInterval); err != nil {
			return err
		}
	}
}

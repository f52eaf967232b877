package usernet

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// hopLimit is what neighbour discovery demands, and suits every other packet.
const hopLimit = header.NDPHopLimit

// packet is an IP packet that the stack's own protocols do not handle.
type packet struct {
	from, to netip.Addr
	protocol tcpip.TransportProtocolNumber
	payload  []byte
}

// parsePacket reads an IP header. It returns the packet's bytes too, without the frame's padding.
// An IPv4 fragment has no protocol, since its payload is not a whole message.
func parsePacket(family tcpip.NetworkProtocolNumber, bytes []byte) (p packet, unpadded []byte, ok bool) {
	if ip := header.IPv4(bytes); family == header.IPv4ProtocolNumber && ip.IsValid(len(bytes)) {
		p = packet{from: fromStack(ip.SourceAddress()), to: fromStack(ip.DestinationAddress()), payload: ip.Payload()}
		if !ip.More() && ip.FragmentOffset() == 0 {
			p.protocol = ip.TransportProtocol()
		}
		return p, bytes[:ip.TotalLength()], true
	}
	if ip := header.IPv6(bytes); family == header.IPv6ProtocolNumber && ip.IsValid(len(bytes)) {
		p = packet{fromStack(ip.SourceAddress()), fromStack(ip.DestinationAddress()), ip.TransportProtocol(), ip.Payload()}
		return p, bytes[:header.IPv6MinimumSize+len(p.payload)], true
	}
	return packet{}, nil, false
}

func (p packet) isICMPv6(messageType header.ICMPv6Type) bool {
	return p.to.Is6() && p.protocol == header.ICMPv6ProtocolNumber &&
		len(p.payload) >= header.ICMPv6MinimumSize && header.ICMPv6(p.payload).Type() == messageType
}

func (p packet) isPing() bool {
	if p.to.Is6() {
		return p.isICMPv6(header.ICMPv6EchoRequest)
	}
	return p.protocol == header.ICMPv4ProtocolNumber &&
		len(p.payload) >= header.ICMPv4MinimumSize && header.ICMPv4(p.payload).Type() == header.ICMPv4Echo
}

// hidesICMPv6 reports whether an ICMPv6 message follows an extension header, as in a fragment.
func (p packet) hidesICMPv6() bool {
	extended := p.to.Is6() && !slices.Contains([]tcpip.TransportProtocolNumber{header.TCPProtocolNumber, header.UDPProtocolNumber, header.ICMPv6ProtocolNumber}, p.protocol)
	return extended && len(p.payload) > 0 && p.payload[0] == byte(header.ICMPv6ProtocolNumber)
}

// header returns the packet's IP header.
func (p packet) header() []byte {
	if p.to.Is6() {
		ip := header.IPv6(make([]byte, header.IPv6MinimumSize))
		ip.Encode(&header.IPv6Fields{
			PayloadLength: uint16(len(p.payload)), TransportProtocol: p.protocol, HopLimit: hopLimit,
			SrcAddr: toStack(p.from), DstAddr: toStack(p.to),
		})
		return ip
	}
	ip := header.IPv4(make([]byte, header.IPv4MinimumSize))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip) + len(p.payload)), Protocol: uint8(p.protocol), TTL: hopLimit,
		SrcAddr: toStack(p.from), DstAddr: toStack(p.to),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	return ip
}

// checksum returns the checksum of a UDP or ICMP message, whose own field for it must be zero.
func (p packet) checksum() uint16 {
	var pseudoHeader uint16
	if p.protocol != header.ICMPv4ProtocolNumber {
		pseudoHeader = header.PseudoHeaderChecksum(p.protocol, toStack(p.from), toStack(p.to), uint16(len(p.payload)))
	}
	return ^checksum.Checksum(p.payload, pseudoHeader)
}

func udpPacket(from, to netip.AddrPort, data []byte) packet {
	udp := header.UDP(slices.Concat(make([]byte, header.UDPMinimumSize), data))
	udp.Encode(&header.UDPFields{SrcPort: from.Port(), DstPort: to.Port(), Length: uint16(len(udp))})
	p := packet{from.Addr(), to.Addr(), header.UDPProtocolNumber, udp}
	sum := p.checksum()
	if sum == 0 { // zero would mean that there is none
		sum = 0xffff
	}
	udp.SetChecksum(sum)
	return p
}

// icmpPacket returns the packet of an ICMP message of either family, and fills in the message's checksum.
func icmpPacket(from, to netip.Addr, message []byte) packet {
	const checksumOffset = 2
	p := packet{from, to, header.ICMPv4ProtocolNumber, message}
	if to.Is6() {
		p.protocol = header.ICMPv6ProtocolNumber
	}
	binary.BigEndian.PutUint16(message[checksumOffset:], 0)
	binary.BigEndian.PutUint16(message[checksumOffset:], p.checksum())
	return p
}

// unreachable returns the error that makes the sender of a packet fail at once.
func unreachable(original packet) packet {
	const quotedBytes = 64
	message := make([]byte, header.ICMPv4MinimumSize) // type, code, checksum, and four unused bytes
	switch {
	case original.to.Is4() && original.protocol == header.UDPProtocolNumber:
		message[0], message[1] = byte(header.ICMPv4DstUnreachable), byte(header.ICMPv4PortUnreachable)
	case original.to.Is4():
		message[0], message[1] = byte(header.ICMPv4DstUnreachable), byte(header.ICMPv4AdminProhibited)
	case original.protocol == header.UDPProtocolNumber:
		message[0], message[1] = byte(header.ICMPv6DstUnreachable), byte(header.ICMPv6PortUnreachable)
	default:
		message[0], message[1] = byte(header.ICMPv6DstUnreachable), byte(header.ICMPv6Prohibited)
	}
	quoted := original.payload[:min(len(original.payload), quotedBytes)]
	return icmpPacket(original.to, original.from, slices.Concat(message, original.header(), quoted))
}

// send gives a packet to the guest. One that is too large for a frame goes through the stack, which fragments it.
func (n *Network) send(p packet) {
	family := familyOf(p.to)
	if ipHeader := p.header(); len(ipHeader)+len(p.payload) <= mtu {
		n.link.send(family, ipHeader, p.payload)
		return
	}
	route, err := n.stack.FindRoute(nicID, toStack(p.from), toStack(p.to), family, false)
	if err != nil {
		return
	}
	defer route.Release()
	buffered := stack.NewPacketBuffer(stack.PacketBufferOptions{ReserveHeaderBytes: int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(p.payload)})
	defer buffered.DecRef()
	_ = route.WritePacket(stack.NetworkHeaderParams{Protocol: p.protocol, TTL: hopLimit}, buffered) // a datagram may be lost
}

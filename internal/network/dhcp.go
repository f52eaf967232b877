package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/rfc1035label"
)

// The lease is long, so that a guest keeps its address while it has no supervisor, but is
// renewed often, so that a resumed guest learns soon if its address has changed.
const (
	leaseTime   = 365 * 24 * time.Hour
	renewalTime = 10 * time.Minute
)

// serviceAddress is our own address on the TAP of a CNI VM: the DHCP server, and the source
// of Dial. It is in the part of the link-local range that no host picks for itself.
func serviceAddress() netip.Addr { return netip.AddrFrom4([4]byte{169, 254, 255, 67}) }

// serveDHCP answers the guest until conn is closed.
func (a Attachment) serveDHCP(conn net.PacketConn) {
	buffer := make([]byte, maxFrame)
	for {
		size, _, err := conn.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		request, err := dhcpv4.FromBytes(buffer[:size])
		if err != nil {
			continue
		}
		reply := a.dhcpReply(request)
		if reply == nil {
			continue
		}
		to := net.UDPAddrFromAddrPort(a.dhcpServer().Recipient(reply))
		if _, err := conn.WriteTo(reply.ToBytes(), to); err != nil {
			slog.Debug(fmt.Sprintf("cannot answer the guest's DHCP request: %v", err))
		}
	}
}

// dhcpReply returns nil for a message that needs no reply.
func (a Attachment) dhcpReply(request *dhcpv4.DHCPv4) *dhcpv4.DHCPv4 {
	if request.ClientHWAddr.String() != a.MAC {
		return nil
	}
	return a.dhcpServer().Reply(request)
}

func (a Attachment) dhcpServer() DHCPServer {
	lease := a.Lease
	toServer := Route{To: netip.PrefixFrom(serviceAddress(), 32)}
	lease.Routes = append([]Route{toServer}, lease.Routes...)
	return DHCPServer{Address: serviceAddress(), Guest: a.IP, Lease: lease, MTU: a.MTU}
}

// DHCPServer hands out one address.
type DHCPServer struct {
	Address netip.Addr // its own
	Guest   netip.Addr
	Lease   Lease
	MTU     int // 0 is not mentioned
}

// Reply returns nil for a message that needs no reply.
func (s DHCPServer) Reply(request *dhcpv4.DHCPv4) *dhcpv4.DHCPv4 {
	if request.OpCode != dhcpv4.OpcodeBootRequest {
		return nil
	}
	reply, err := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithOption(dhcpv4.OptServerIdentifier(s.Address.AsSlice())))
	if err != nil {
		return nil
	}
	kind := dhcpv4.MessageTypeAck
	switch request.MessageType() {
	case dhcpv4.MessageTypeDiscover:
		kind = dhcpv4.MessageTypeOffer
	case dhcpv4.MessageTypeRequest:
		// An image remembers the lease of the VM that it was made from; a refusal ends that at once.
		if toAddr(request.RequestedIPAddress()) != s.Guest && toAddr(request.ClientIPAddr) != s.Guest {
			reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeNak))
			return reply
		}
		reply.ClientIPAddr = request.ClientIPAddr
	case dhcpv4.MessageTypeInform:
		reply.ClientIPAddr = request.ClientIPAddr
	default:
		return nil
	}
	reply.UpdateOption(dhcpv4.OptMessageType(kind))
	if request.MessageType() != dhcpv4.MessageTypeInform {
		reply.YourIPAddr = s.Guest.AsSlice()
		reply.UpdateOption(dhcpv4.OptIPAddressLeaseTime(leaseTime))
		reply.UpdateOption(dhcpv4.OptRenewTimeValue(renewalTime))
	}
	s.describeNetwork(reply)
	return reply
}

// Recipient returns the address to send a reply to. Only a guest that already uses its address gets it by unicast.
func (s DHCPServer) Recipient(reply *dhcpv4.DHCPv4) netip.AddrPort {
	if toAddr(reply.ClientIPAddr) == s.Guest && reply.MessageType() == dhcpv4.MessageTypeAck {
		return netip.AddrPortFrom(s.Guest, dhcpv4.ClientPort)
	}
	return netip.AddrPortFrom(toAddr(net.IPv4bcast), dhcpv4.ClientPort)
}

func (s DHCPServer) describeNetwork(reply *dhcpv4.DHCPv4) {
	reply.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(s.Lease.Bits, 32)))
	var routes []*dhcpv4.Route
	for _, route := range s.Lease.Routes {
		router := net.IPv4zero
		if route.Via.IsValid() {
			router = route.Via.AsSlice()
		}
		routes = append(routes, &dhcpv4.Route{Dest: toIPNet(route.To), Router: router})
		if route.To.Bits() == 0 && route.Via.IsValid() {
			reply.UpdateOption(dhcpv4.OptRouter(router))
		}
	}
	if len(routes) > 1 || !reply.Options.Has(dhcpv4.OptionRouter) { // the router alone needs no more than its own option
		reply.UpdateOption(dhcpv4.OptClasslessStaticRoute(routes...))
	}
	var servers []net.IP
	for _, server := range s.Lease.DNS {
		servers = append(servers, server.AsSlice())
	}
	if len(servers) > 0 {
		reply.UpdateOption(dhcpv4.OptDNS(servers...))
	}
	if s.Lease.Domain != "" {
		reply.UpdateOption(dhcpv4.OptDomainName(s.Lease.Domain))
	}
	if len(s.Lease.Search) > 0 {
		reply.UpdateOption(dhcpv4.OptDomainSearch(&rfc1035label.Labels{Labels: s.Lease.Search}))
	}
	if s.MTU != 0 {
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionInterfaceMTU, binary.BigEndian.AppendUint16(nil, uint16(s.MTU))))
	}
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip) // not valid for nil
	return addr.Unmap()
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

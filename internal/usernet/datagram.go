package usernet

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// Limits on UDP and ping together. A further flow takes the place of the one that has been silent longest.
const (
	maxDatagramFlows = 512
	datagramIdle     = 2 * time.Minute
	maxDatagram      = 64 << 10
)

// echoIdentifier is the offset of the field that tells one ping's messages from another's.
const echoIdentifier = 4

// datagramKey names a flow. For a ping, the port of from is the echo's identifier.
type datagramKey struct {
	protocol Protocol
	from, to netip.AddrPort
}

// datagramFlow is a connected socket of the host's, so only the address that the guest wrote to can answer.
type datagramFlow struct {
	socket  *net.UDPConn
	allowed context.Context
	used    time.Time
}

type datagramFlows struct {
	mu    sync.Mutex
	flows map[datagramKey]*datagramFlow
}

func (n *Network) receiveUDP(ctx context.Context, id stack.TransportEndpointID, datagram *stack.PacketBuffer) {
	from, to := endpoints(id)
	data := datagram.Data().AsRange().ToSlice()
	switch {
	case to.Port() == dhcpv4.ServerPort && to.Addr().Is4() && (subnet4.Contains(to.Addr()) || !leavesSubnet(to.Addr())):
		n.answerDHCP(data)
	case isNameServer(to):
		n.serveDNSOverUDP(ctx, from, to, data)
	case !leavesSubnet(to.Addr()):
	case !n.sendOut(ctx, datagramKey{UDP, from, to}, data):
		n.send(unreachable(udpPacket(from, to, data)))
	}
}

func (n *Network) receivePing(ctx context.Context, p packet) {
	identifier := binary.BigEndian.Uint16(p.payload[echoIdentifier:])
	key := datagramKey{Ping, netip.AddrPortFrom(p.from, identifier), netip.AddrPortFrom(p.to, 0)}
	if leavesSubnet(p.to) && !n.sendOut(ctx, key, p.payload) {
		n.send(unreachable(p))
	}
}

// sendOut sends a datagram from the host, and reports whether it may have a future.
// It never blocks: a datagram that the host has no room for is dropped.
func (n *Network) sendOut(ctx context.Context, key datagramKey, data []byte) bool {
	socket := n.datagrams.use(key)
	if socket == nil {
		socket = n.openDatagramFlow(ctx, key)
	}
	if socket == nil {
		return false
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			_, err = syscall.Write(int(fd), data)
			return true
		})
	}
	return err == nil || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOBUFS)
}

// openDatagramFlow returns nil if the rules or the host refuse the flow.
func (n *Network) openDatagramFlow(ctx context.Context, key datagramKey) *net.UDPConn {
	allowed, leave, ok := n.gate.admit(ctx, key.protocol, key.to)
	if !ok {
		return nil
	}
	socket, err := dialDatagrams(key.protocol, onHost(key.to))
	if err != nil {
		leave()
		return nil
	}
	flow := &datagramFlow{socket: socket, allowed: allowed}
	n.datagrams.add(key, flow)
	context.AfterFunc(allowed, func() { _ = socket.Close() })
	go func() {
		defer leave()
		defer n.datagrams.remove(key, flow)
		n.passReplies(key, socket)
	}()
	return socket
}

// dialDatagrams opens a UDP socket or a ping socket. The second needs the user's group in net.ipv4.ping_group_range.
func dialDatagrams(protocol Protocol, to netip.AddrPort) (*net.UDPConn, error) {
	if protocol == UDP {
		return net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	}
	family, icmp := syscall.AF_INET6, syscall.IPPROTO_ICMPV6
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Addr: to.Addr().As16()}
	if to.Addr().Is4() {
		family, icmp = syscall.AF_INET, syscall.IPPROTO_ICMP
		address = &syscall.SockaddrInet4{Addr: to.Addr().As4()}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_DGRAM, icmp)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "ping")
	defer file.Close()
	if err := syscall.Connect(fd, address); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil //nolint:forcetypeassert // Go takes every IP datagram socket for UDP
}

// datagramBuffers are lent only while a datagram is passed on, so that an idle flow holds none.
var datagramBuffers = sync.Pool{New: func() any { return new([maxDatagram]byte) }}

// passReplies gives the guest what arrives on a flow's socket, until that is closed, idle or refused.
func (n *Network) passReplies(key datagramKey, socket *net.UDPConn) {
	raw, err := socket.SyscallConn()
	for err == nil {
		_ = socket.SetReadDeadline(time.Now().Add(datagramIdle))
		var readErr error
		err = raw.Read(func(fd uintptr) bool {
			buffer := datagramBuffers.Get().(*[maxDatagram]byte) //nolint:forcetypeassert // the pool holds nothing else
			defer datagramBuffers.Put(buffer)
			var size int
			if size, readErr = syscall.Read(int(fd), buffer[:]); readErr == nil {
				n.sendReply(key, buffer[:size])
			}
			return !errors.Is(readErr, syscall.EAGAIN)
		})
		if errors.Is(readErr, syscall.ECONNREFUSED) && key.protocol == UDP {
			n.send(unreachable(udpPacket(key.from, key.to, nil)))
		}
	}
}

func (n *Network) sendReply(key datagramKey, data []byte) {
	if key.protocol == UDP {
		n.send(udpPacket(key.to, key.from, data))
		return
	}
	if len(data) >= header.ICMPv4MinimumSize {
		echo := slices.Clone(data)
		binary.BigEndian.PutUint16(echo[echoIdentifier:], key.from.Port()) // the host's kernel put in its own
		n.send(icmpPacket(key.to.Addr(), key.from.Addr(), echo))
	}
}

// use returns the socket of a flow that is open and still allowed, or nil.
func (d *datagramFlows) use(key datagramKey) *net.UDPConn {
	d.mu.Lock()
	defer d.mu.Unlock()
	flow := d.flows[key]
	if flow == nil || flow.allowed.Err() != nil {
		return nil
	}
	flow.used = time.Now()
	_ = flow.socket.SetReadDeadline(flow.used.Add(datagramIdle))
	return flow.socket
}

func (d *datagramFlows) add(key datagramKey, flow *datagramFlow) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flows == nil {
		d.flows = map[datagramKey]*datagramFlow{}
	}
	if len(d.flows) >= maxDatagramFlows {
		d.dropIdlest()
	}
	flow.used = time.Now()
	d.flows[key] = flow
}

func (d *datagramFlows) dropIdlest() {
	var idlest *datagramFlow
	var idlestKey datagramKey
	for key, flow := range d.flows {
		if idlest == nil || flow.used.Before(idlest.used) {
			idlest, idlestKey = flow, key
		}
	}
	_ = idlest.socket.Close()
	delete(d.flows, idlestKey)
}

func (d *datagramFlows) remove(key datagramKey, flow *datagramFlow) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flows[key] == flow {
		delete(d.flows, key)
	}
}

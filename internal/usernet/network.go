package usernet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/stack/gro"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

const nicID = 1

// Network is one guest's network.
type Network struct {
	cable     io.Closer
	link      *link
	stack     *stack.Stack
	merger    gro.GRO // joins the segments of one read, so that the guest gets one acknowledgement for them
	gate      *gate
	datagrams datagramFlows
	presence  presence

	nameServers func() []netip.AddrPort
	lookups     slots
	wideBuffers slots

	mountConnections slots
	mountBuffers     slots // wide ones
}

// surroundings are what a Network needs of its host.
type surroundings struct {
	log         io.Writer
	names       *nameTable
	nameServers func() []netip.AddrPort
	isOnHost    func(netip.Addr) bool
}

func newNetwork(cable io.ReadWriteCloser, rules Rules, around surroundings) (*Network, error) {
	n := &Network{
		cable: cable,
		link:  newLink(cable),
		stack: stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4, icmp.NewProtocol6},
		}),
		gate:        newGate(rules, around),
		nameServers: around.nameServers,
		lookups:     make(slots, maxLookups),
		wideBuffers: make(slots, maxWideBuffers),

		mountConnections: make(slots, maxMountConnections),
		mountBuffers:     make(slots, maxMountWideBuffers),
	}
	if err := n.setUpStack(); err != nil {
		return nil, fmt.Errorf("cannot set up the network stack: %s", err)
	}
	n.merger.Init(true)
	n.merger.Dispatcher = n.link.dispatcher
	return n, nil
}

func (n *Network) setUpStack() tcpip.Error {
	for _, option := range tcpOptions() {
		if err := n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option); err != nil {
			return err
		}
	}
	if err := n.stack.CreateNIC(nicID, n.link); err != nil {
		return err
	}
	for _, addr := range ownAddresses {
		address := tcpip.ProtocolAddress{Protocol: familyOf(addr), AddressWithPrefix: toStack(addr).WithPrefix()}
		if err := n.stack.AddProtocolAddress(nicID, address, stack.AddressProperties{}); err != nil {
			return err
		}
	}
	n.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nicID}, {Destination: header.IPv6EmptySubnet, NIC: nicID}})
	// The stack plays every host that the guest talks to. So it takes packets for any address, and sends from any.
	if err := n.stack.SetPromiscuousMode(nicID, true); err != nil {
		return err
	}
	return n.stack.SetSpoofing(nicID, true)
}

// run serves the guest, and the clients of control, until QEMU or ctx ends. QEMU's end is no error.
func (n *Network) run(ctx context.Context, control *net.UnixListener) error {
	defer n.stack.Close()
	tasks, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() {
		_ = n.cable.Close()
		_ = control.Close()
	})
	// Handshakes past maxConnections must get as far as their refusal.
	forwarder := tcp.NewForwarder(n.stack, narrowReceiveBuffer, 2*maxConnections, func(request *tcp.ForwarderRequest) { n.receiveSYN(running, request) })
	n.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, forwarder.HandlePacket)
	n.stack.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, datagram *stack.PacketBuffer) bool {
		n.receiveUDP(running, id, datagram)
		return true
	})
	tasks.Go(func() error {
		return n.link.readFrames(func(frame header.Ethernet) { n.receive(running, frame) }, n.merger.Flush)
	})
	tasks.Go(func() error { return n.link.writeFrames(running) })
	tasks.Go(func() error { return n.keepAdvertising(running) })
	tasks.Go(func() error { return n.serveControl(running, control) })
	err := tasks.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receive takes one frame from the guest.
func (n *Network) receive(ctx context.Context, frame header.Ethernet) {
	content := []byte(frame[header.EthernetMinimumSize:])
	if frame.Type() == header.ARPProtocolNumber {
		n.receiveARP(content)
		return
	}
	p, unpadded, ok := parsePacket(frame.Type(), content)
	if !ok {
		return
	}
	ourOwn := slices.Contains(ownAddresses, p.to)
	switch {
	case p.isICMPv6(header.ICMPv6NeighborSolicit):
		n.answerNeighbourSolicitation(p)
	case p.isICMPv6(header.ICMPv6RouterSolicit):
		n.advertiseRouter()
	case !ourOwn && p.isPing():
		n.receivePing(ctx, p)
	case !ourOwn && p.hidesICMPv6():
		// The stack would answer such a ping itself, in the name of a host that it never asked.
	default:
		buffered := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(unpadded)})
		buffered.NetworkProtocolNumber = frame.Type()
		buffered.RXChecksumValidated = true
		n.merger.Enqueue(buffered)
		buffered.DecRef()
	}
}

// endpoints returns the two ends of a flow that the guest has begun.
func endpoints(id stack.TransportEndpointID) (from, to netip.AddrPort) {
	return netip.AddrPortFrom(fromStack(id.RemoteAddress), id.RemotePort), netip.AddrPortFrom(fromStack(id.LocalAddress), id.LocalPort)
}

// slots bounds how many there are of something.
type slots chan struct{}

// take reports whether a slot was free. It never waits.
func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) release() { <-s }

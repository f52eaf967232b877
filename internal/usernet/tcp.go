package usernet

import (
	"context"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"cocoon-macos/internal/mount"
)

const (
	// maxConnections is how many TCP connections the guest may have begun at once.
	maxConnections = 1024
	connectTimeout = 75 * time.Second
	// keepAliveIdle is when a silent connection is probed. That frees those of a guest that has rebooted.
	keepAliveIdle = time.Minute
)

func tcpOptions() []tcpip.SettableTransportProtocolOption {
	return []tcpip.SettableTransportProtocolOption{
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: narrowReceiveBuffer, Max: wideBuffer},
		&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: narrowSendBuffer, Max: wideBuffer},
		// The link delays no segment, so an ended connection need not linger. A flood could pile those up.
		new(tcpip.TCPTimeWaitTimeoutOption(0)),
		// A busy guest answers late, which RACK's probes would take for a loss.
		new(tcpip.TCPRecovery(0)),
	}
}

// receiveSYN decides on a connection that the guest begins. It accepts only once the other end has,
// so that the guest sees a refusal as a refusal.
func (n *Network) receiveSYN(ctx context.Context, request *tcp.ForwarderRequest) {
	const withReset = true
	_, to := endpoints(request.ID())
	if isNameServer(to) {
		n.serveDNSOverTCP(ctx, request)
		return
	}
	if number, ok := mount.NumberAt(to); ok {
		n.relayToMount(ctx, request, number)
		return
	}
	if !leavesSubnet(to.Addr()) {
		request.Complete(withReset)
		return
	}
	ctx, leave, ok := n.gate.admit(ctx, TCP, to)
	if !ok {
		request.Complete(withReset)
		return
	}
	defer leave()
	dialer := net.Dialer{Timeout: connectTimeout}
	outside, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, onHost(to))
	if err != nil {
		request.Complete(withReset)
		return
	}
	defer outside.Close()
	if guest, ok := accept(request); ok {
		n.relay(ctx, guest, outside, n.wideBuffers)
	}
}

// guestConn is the stack's end of a TCP connection with the guest.
type guestConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	events   *waiter.Queue
}

// accept completes the handshake that the guest has begun.
func accept(request *tcp.ForwarderRequest) (guestConn, bool) {
	events := new(waiter.Queue)
	endpoint, err := request.CreateEndpoint(events)
	request.Complete(err != nil)
	if err != nil {
		return guestConn{}, false
	}
	guest := newGuestConn(endpoint, events)
	guest.configure()
	return guest, true
}

func newGuestConn(endpoint tcpip.Endpoint, events *waiter.Queue) guestConn {
	return guestConn{gonet.NewTCPConn(events, endpoint), endpoint, events}
}

// configure follows the handshake, which must first have agreed on a window scale that suits wide buffers.
func (c guestConn) configure() {
	options := c.endpoint.SocketOptions()
	// Setting a size also keeps the stack from growing it.
	options.SetSendBufferSize(narrowSendBuffer, true)
	options.SetReceiveBufferSize(narrowReceiveBuffer, true)
	_ = c.endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(keepAliveIdle)))
	options.SetKeepAlive(true)
}

// release frees the connection at once. If it has not ended in good order, the guest gets a reset.
func (c guestConn) release() {
	c.endpoint.Abort()
	c.endpoint.Close()
}

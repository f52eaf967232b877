package usernet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"cocoon-macos/internal/egress"
)

const (
	// presencePoll is how often a guest is asked for its address while a connection waits for it.
	presencePoll = 50 * time.Millisecond
	// presenceLasts is how long one answer spares further connections the question.
	presenceLasts = time.Second
)

// presence tells when the guest shows, by ARP, that it has its address.
type presence struct {
	mu          sync.Mutex
	seen, asked time.Time
	next        chan struct{} // closed at the next sighting
}

func (p *presence) announce() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = time.Now()
	if p.next != nil {
		close(p.next)
		p.next = nil
	}
}

// check returns nil if the guest has just been seen, and else a channel that is closed when it is.
// Of all who wait, only one at a time is told to ask the guest.
func (p *presence) check() (sighting <-chan struct{}, ask bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.seen) < presenceLasts {
		return nil, false
	}
	if p.next == nil {
		p.next = make(chan struct{})
	}
	if ask = time.Since(p.asked) >= presencePoll; ask {
		p.asked = time.Now()
	}
	return p.next, ask
}

// awaitGuest returns once the guest has its address. A SYN sent earlier would be lost, and TCP repeats it only after seconds.
func (n *Network) awaitGuest(ctx context.Context) error {
	for {
		sighting, ask := n.presence.check()
		if sighting == nil {
			return nil
		}
		if ask {
			n.sendARP(header.ARPRequest, egress.Gateway4, guest4, nil)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-sighting:
			return nil
		case <-time.After(presencePoll):
		}
	}
}

var errRefused = errors.New("the guest refused the connection")

// The guest sees every connection from the host come from the gateway.
var gatewayAnyPort = tcpip.FullAddress{NIC: nicID, Addr: toStack(egress.Gateway4)}

func guestPort(port uint16) tcpip.FullAddress {
	return tcpip.FullAddress{NIC: nicID, Addr: toStack(guest4), Port: port}
}

// dialGuest connects to a TCP port of the guest. If ctx ends first, nothing more is sent, so no dead connection arrives later.
func (n *Network) dialGuest(ctx context.Context, port uint16) (guestConn, error) {
	if err := n.awaitGuest(ctx); err != nil {
		return guestConn{}, err
	}
	events := new(waiter.Queue)
	endpoint, stackErr := n.stack.NewEndpoint(tcp.ProtocolNumber, header.IPv4ProtocolNumber, events)
	if stackErr != nil {
		return guestConn{}, errors.New(stackErr.String())
	}
	guest := newGuestConn(endpoint, events)
	if err := guest.connect(ctx, port); err != nil {
		guest.release()
		return guestConn{}, err
	}
	guest.configure()
	return guest, nil
}

func (c guestConn) connect(ctx context.Context, port uint16) error {
	entry, settled := waiter.NewChannelEntry(waiter.WritableEvents)
	c.events.EventRegister(&entry)
	defer c.events.EventUnregister(&entry)
	err := c.endpoint.Bind(gatewayAnyPort)
	if err == nil {
		err = c.endpoint.Connect(guestPort(port))
	}
	if _, started := err.(*tcpip.ErrConnectStarted); started {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-settled:
		}
		err = c.endpoint.LastError()
	}
	switch err.(type) {
	case nil:
		return nil
	case *tcpip.ErrConnectionRefused:
		return errRefused
	}
	return fmt.Errorf("cannot connect to the guest: %s", err)
}

// relayDatagrams passes datagrams between a client and a UDP port of the guest, until the client leaves.
// It holds no buffer while it waits, since a published port may have hundreds of clients.
func (n *Network) relayDatagrams(client datagramStream, port uint16) error {
	events := new(waiter.Queue)
	guest, err := n.stack.NewEndpoint(udp.ProtocolNumber, header.IPv4ProtocolNumber, events)
	if err != nil {
		return errors.New(err.String())
	}
	defer guest.Close()
	if err = guest.Bind(gatewayAnyPort); err == nil {
		err = guest.Connect(guestPort(port))
	}
	if err != nil {
		return errors.New(err.String())
	}
	go func() {
		defer client.Close()
		passFromGuest(client, guest, events)
	}()
	for {
		datagram, err := client.next(maxDatagram)
		if err != nil {
			return nil
		}
		_, _ = guest.Write(bytes.NewReader(datagram), tcpip.WriteOptions{}) // a datagram may be lost
	}
}

// passFromGuest returns when either end is closed, or the guest has refused a datagram.
func passFromGuest(client datagramStream, guest tcpip.Endpoint, events *waiter.Queue) {
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents | waiter.EventErr)
	events.EventRegister(&entry)
	defer events.EventUnregister(&entry)
	for {
		var datagram bytes.Buffer
		_, err := guest.Read(&datagram, tcpip.ReadOptions{})
		if _, empty := err.(*tcpip.ErrWouldBlock); empty {
			<-readable
			continue
		}
		if err != nil {
			return
		}
		if _, err := client.Write(datagram.Bytes()); err != nil {
			return
		}
	}
}

package supervisor

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// Limits on a published UDP port. Datagrams from further clients are dropped.
const (
	maxUDPClients = 256
	udpIdle       = 2 * time.Minute
	maxDatagram   = 64 << 10
)

// udpRelay gives each client a socket of its own towards QEMU, so replies find their way back.
type udpRelay struct {
	outside net.PacketConn
	guest   *net.UDPAddr

	mu      sync.Mutex
	clients map[string]*net.UDPConn
}

func (s *supervisor) serveUDP(ctx context.Context, socket *os.File, guestPort uint16) error {
	forward, err := s.qemu.Monitor.AddForward(ctx, "udp", guestPort)
	if err != nil {
		return err
	}
	outside, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = outside.Close() })
	relay := &udpRelay{outside: outside, guest: net.UDPAddrFromAddrPort(forward.Host), clients: map[string]*net.UDPConn{}}
	s.tasks.Go(relay.run)
	return nil
}

func (r *udpRelay) run() {
	buffer := make([]byte, maxDatagram)
	for {
		n, client, err := r.outside.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		if inside := r.socketFor(client); inside != nil {
			_ = inside.SetReadDeadline(time.Now().Add(udpIdle))
			_, _ = inside.Write(buffer[:n])
		}
	}
}

func (r *udpRelay) socketFor(client net.Addr) *net.UDPConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if inside, known := r.clients[client.String()]; known || len(r.clients) >= maxUDPClients {
		return inside
	}
	inside, err := net.DialUDP("udp4", nil, r.guest)
	if err != nil {
		return nil
	}
	r.clients[client.String()] = inside
	go r.reply(client, inside)
	return inside
}

func (r *udpRelay) reply(client net.Addr, inside *net.UDPConn) {
	defer inside.Close()
	buffer := make([]byte, maxDatagram)
	for {
		n, err := inside.Read(buffer)
		if err != nil {
			break
		}
		_ = inside.SetReadDeadline(time.Now().Add(udpIdle))
		_, _ = r.outside.WriteTo(buffer[:n], client)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, client.String())
}

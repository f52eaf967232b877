package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"cocoon-macos/internal/usernet"

	"golang.org/x/sys/unix"
)

// Limits on a published UDP port. A further client takes the place of the one that has been silent longest.
const (
	maxUDPClients = 256
	udpIdle       = 2 * time.Minute
	maxDatagram   = 64 << 10
	udpTimeout    = 5 * time.Second // for the network process to take a client or a datagram
)

// udpRelay gives each client a connection of its own towards the guest, so replies find their way back.
type udpRelay struct {
	outside *net.UDPConn
	dial    func() (net.Conn, error)

	mu      sync.Mutex
	clients map[netip.AddrPort]*udpClient
}

type udpClient struct {
	inside   net.Conn
	lastSeen time.Time
}

func (s *supervisor) serveUDP(ctx context.Context, socket *os.File, guestPort uint16) (io.Closer, error) {
	dial, err := s.udpDialer(ctx, guestPort)
	if err != nil {
		return nil, err
	}
	// Learn which of the host's addresses each datagram was sent to. Only the option for the socket's family applies.
	_ = unix.SetsockoptInt(int(socket.Fd()), unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	_ = unix.SetsockoptInt(int(socket.Fd()), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	conn, err := net.FilePacketConn(socket)
	if err != nil {
		return nil, err
	}
	outside, ok := conn.(*net.UDPConn)
	if !ok {
		return nil, errors.New("a published port's socket is not UDP")
	}
	context.AfterFunc(ctx, func() { _ = outside.Close() })
	relay := &udpRelay{outside: outside, dial: dial, clients: map[netip.AddrPort]*udpClient{}}
	s.tasks.Go(relay.run)
	return outside, nil
}

func (s *supervisor) udpDialer(ctx context.Context, guestPort uint16) (func() (net.Conn, error), error) {
	if !s.hasUserNetwork() {
		forward, err := s.qemu.Monitor.ForwardSlirp(ctx, "udp", guestPort)
		return func() (net.Conn, error) { return net.Dial("udp4", forward.String()) }, err
	}
	return func() (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, udpTimeout)
		defer cancel()
		return usernet.Client{Folder: s.folder}.DialUDP(ctx, guestPort)
	}, nil
}

func (r *udpRelay) run() {
	defer r.dropAll()
	buffer := make([]byte, maxDatagram)
	control := make([]byte, 128)
	for {
		n, controlSize, _, from, err := r.outside.ReadMsgUDPAddrPort(buffer, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		if inside := r.socketFor(from, control[:controlSize]); inside != nil {
			_ = inside.SetReadDeadline(time.Now().Add(udpIdle))
			_ = inside.SetWriteDeadline(time.Now().Add(udpTimeout))
			if _, err := inside.Write(buffer[:n]); err != nil {
				_ = inside.Close() // the client's next datagram gets a new one
			}
		}
	}
}

// socketFor returns the client's connection towards the guest, or nil. control is the datagram's
// control message, which names the address that it was sent to.
func (r *udpRelay) socketFor(from netip.AddrPort, control []byte) net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if client, known := r.clients[from]; known {
		client.lastSeen = time.Now()
		return client.inside
	}
	if len(r.clients) >= maxUDPClients {
		r.dropIdlest()
	}
	inside, err := r.dial()
	if err != nil {
		return nil
	}
	client := &udpClient{inside: inside, lastSeen: time.Now()}
	r.clients[from] = client
	go r.reply(from, client, bytes.Clone(control))
	return inside
}

func (r *udpRelay) dropAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		_ = client.inside.Close()
	}
}

func (r *udpRelay) dropIdlest() {
	var idlest netip.AddrPort
	for from, client := range r.clients {
		if !idlest.IsValid() || client.lastSeen.Before(r.clients[idlest].lastSeen) {
			idlest = from
		}
	}
	_ = r.clients[idlest].inside.Close()
	delete(r.clients, idlest)
}

// reply answers from the address that the client wrote to, which would ignore any other.
func (r *udpRelay) reply(to netip.AddrPort, client *udpClient, control []byte) {
	defer client.inside.Close()
	buffer := make([]byte, maxDatagram)
	for {
		n, err := client.inside.Read(buffer)
		if err != nil {
			break
		}
		_ = client.inside.SetReadDeadline(time.Now().Add(udpIdle))
		_, _, _ = r.outside.WriteMsgUDPAddrPort(buffer[:n], control, to)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clients[to] == client {
		delete(r.clients, to)
	}
}

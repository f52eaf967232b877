package supervisor

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"cocoon-macos/internal/qemu"

	"golang.org/x/sys/unix"
)

// Limits on a published UDP port. A further client takes the place of the one that has been silent longest.
const (
	maxUDPClients = 256
	udpIdle       = 2 * time.Minute
	maxDatagram   = 64 << 10
)

// udpRelay gives each client a socket of its own towards QEMU, so replies find their way back.
type udpRelay struct {
	outside *net.UDPConn
	guest   *net.UDPAddr

	mu      sync.Mutex
	clients map[netip.AddrPort]*udpClient
}

type udpClient struct {
	inside *net.UDPConn
	heard  time.Time
}

func (s *supervisor) serveUDP(ctx context.Context, socket *os.File, guestPort uint16) error {
	forward, err := s.qemu.Monitor.AddForward(ctx, qemu.ForSupervisor, "udp", guestPort)
	if err != nil {
		return err
	}
	// Learn which of the host's addresses each datagram was sent to. One of the two fits the socket.
	_ = unix.SetsockoptInt(int(socket.Fd()), unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	_ = unix.SetsockoptInt(int(socket.Fd()), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	conn, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	outside, ok := conn.(*net.UDPConn)
	if !ok {
		return errors.New("a published port's socket is not UDP")
	}
	context.AfterFunc(ctx, func() { _ = outside.Close() })
	relay := &udpRelay{outside: outside, guest: net.UDPAddrFromAddrPort(forward.Host), clients: map[netip.AddrPort]*udpClient{}}
	s.tasks.Go(relay.run)
	return nil
}

func (r *udpRelay) run() {
	buffer, arrival := make([]byte, maxDatagram), make([]byte, 128)
	for {
		n, arrivalSize, _, from, err := r.outside.ReadMsgUDPAddrPort(buffer, arrival)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		if inside := r.socketFor(from, arrival[:arrivalSize]); inside != nil {
			_ = inside.SetReadDeadline(time.Now().Add(udpIdle))
			_, _ = inside.Write(buffer[:n])
		}
	}
}

func (r *udpRelay) socketFor(from netip.AddrPort, arrival []byte) *net.UDPConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if client, known := r.clients[from]; known {
		client.heard = time.Now()
		return client.inside
	}
	if len(r.clients) >= maxUDPClients {
		r.dropQuietest()
	}
	inside, err := net.DialUDP("udp4", nil, r.guest)
	if err != nil {
		return nil
	}
	client := &udpClient{inside: inside, heard: time.Now()}
	r.clients[from] = client
	go r.reply(from, client, bytes.Clone(arrival))
	return inside
}

func (r *udpRelay) dropQuietest() {
	var quietest netip.AddrPort
	for from, client := range r.clients {
		if !quietest.IsValid() || client.heard.Before(r.clients[quietest].heard) {
			quietest = from
		}
	}
	_ = r.clients[quietest].inside.Close()
	delete(r.clients, quietest)
}

// reply answers from the address that the client wrote to, which would ignore any other.
func (r *udpRelay) reply(to netip.AddrPort, client *udpClient, arrival []byte) {
	defer client.inside.Close()
	buffer := make([]byte, maxDatagram)
	for {
		n, err := client.inside.Read(buffer)
		if err != nil {
			break
		}
		_ = client.inside.SetReadDeadline(time.Now().Add(udpIdle))
		_, _, _ = r.outside.WriteMsgUDPAddrPort(buffer[:n], arrival, to)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clients[to] == client {
		delete(r.clients, to)
	}
}

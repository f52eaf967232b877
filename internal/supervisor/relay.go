package supervisor

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/usernet"
)

// maxRelayed is how many connections one port relays at once. Others wait their turn.
const maxRelayed = 1024

// servePorts relays each of the run's host ports until ctx ends.
func (s *supervisor) servePorts(ctx context.Context, sockets Sockets) error {
	for i, port := range s.run.all() {
		open, err := s.relayPort(ctx, *port, sockets[i])
		if err != nil {
			return err
		}
		s.ports = append(s.ports, open)
	}
	if !s.run.VNC.IsValid() {
		return nil
	}
	listener, err := net.FileListener(sockets[len(sockets)-1])
	if err != nil {
		return err
	}
	dial := func(ctx context.Context) (net.Conn, error) {
		return state.DialSocket(ctx, s.folder.Path(state.VNCSocket))
	}
	s.tasks.Go(func() { serveVNC(ctx, listener, dial) })
	return nil
}

func (s *supervisor) relayTCP(ctx context.Context, listener net.Listener, guestPort uint16) {
	acceptAll(ctx, listener, maxRelayed, func(client net.Conn) {
		guest, err := s.dialFor(ctx, client, guestPort)
		if err != nil {
			slog.Debug("cannot relay a connection: " + err.Error())
			return
		}
		defer context.AfterFunc(ctx, func() { _ = guest.Close() })()
		splice(client, guest)
	})
}

// dialFor connects to the guest for a client, who may have to wait for its boot. An SSH client that has hung up
// by then is dropped: such connections would crowd sshd, and OpenSSH 9.8 and later blocks their source address.
// On other ports a client may end its half early, and still want the answer.
func (s *supervisor) dialFor(ctx context.Context, client net.Conn, guestPort uint16) (net.Conn, error) {
	if !s.hasUserNetwork() {
		return s.qemu.Monitor.DialSlirp(ctx, guestPort)
	}
	if guestPort == network.SSHPort {
		var stopWatching func()
		ctx, stopWatching = untilHangUp(ctx, client)
		defer stopWatching()
	}
	return usernet.Client{Folder: s.folder}.DialTCP(ctx, guestPort)
}

// untilHangUp returns a context that ends when the client stops sending. It reads none of the client's data.
func untilHangUp(ctx context.Context, client net.Conn) (watched context.Context, stopWatching func()) {
	watched, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		socket, ok := client.(syscall.Conn)
		if !ok {
			return
		}
		if raw, err := socket.SyscallConn(); err == nil && raw.Read(hungUp) == nil {
			cancel()
		}
	})
	return watched, func() {
		_ = client.SetReadDeadline(time.Now())
		watching.Wait()
		_ = client.SetReadDeadline(time.Time{})
		cancel()
	}
}

// acceptAll serves up to limit connections at once, and closes each after serve.
// When ctx ends it closes them and the listener, and waits for serve to return.
func acceptAll(ctx context.Context, listener net.Listener, limit int, serve func(net.Conn)) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var served sync.WaitGroup
	defer served.Wait()
	slots := make(chan struct{}, limit)
	for {
		slots <- struct{}{}
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, for now
			<-slots
			time.Sleep(100 * time.Millisecond)
			continue
		}
		served.Go(func() {
			defer func() { <-slots }()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			serve(conn)
		})
	}
}

// splice copies both ways, passing on the end of each direction, and closes both.
func splice(a, b net.Conn) {
	closeBoth := func() {
		_ = a.Close()
		_ = b.Close()
	}
	defer closeBoth()
	copyOneWay := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		half, ok := to.(interface{ CloseWrite() error })
		if !ok || err != nil {
			closeBoth()
			return
		}
		if err := half.CloseWrite(); err != nil {
			closeBoth()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { copyOneWay(a, b) })
	copyOneWay(b, a)
	back.Wait()
}

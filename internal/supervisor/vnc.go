package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	vncGreetingTime = 10 * time.Second // for what a viewer sends by itself
	vncPasswordTime = 2 * time.Minute  // for a person to type, and for the address's turn
)

// serveVNC relays each client to QEMU until ctx ends, and returns with every connection
// closed. QEMU checks the password; the relay watches it do so, to slow down guessing.
func serveVNC(ctx context.Context, listener net.Listener, dial func(context.Context) (net.Conn, error)) {
	gate := newVNCGate()
	acceptAll(ctx, listener, maxRelayed, func(client net.Conn) {
		if visitor, admitted := gate.admit(client.RemoteAddr()); admitted {
			relayVNC(ctx, client, visitor, dial)
		}
	})
}

func relayVNC(ctx context.Context, client net.Conn, visitor *vncVisitor, dial func(context.Context) (net.Conn, error)) {
	leave := sync.OnceFunc(visitor.leave)
	defer leave()
	login, cancel := context.WithTimeout(ctx, vncPasswordTime)
	defer cancel()
	server, err := dial(login)
	if err != nil {
		slog.Debug(fmt.Sprintf("cannot reach QEMU's VNC socket: %v", err))
		return
	}
	defer server.Close()
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	spare := context.AfterFunc(login, hangUp)

	err = rfbHandshake{client, server}.follow(login, visitor)
	if errors.Is(err, errWrongPassword) {
		slog.Warn(fmt.Sprintf("a wrong VNC password came from %s", client.RemoteAddr()))
	}
	if err != nil || !spare() {
		return
	}
	leave()
	splice(client, server)
}

// The parts of RFC 6143 that come before a session.
const (
	rfbVersionSize   = len("RFB 003.008\n")
	rfbNone          = 1 // security types
	rfbPassword      = 2
	rfbChallengeSize = 16
	rfbAccepted      = "\x00\x00\x00\x00"
	rfbMaxReason     = 1024
)

var (
	errWrongPassword = errors.New("wrong password")
	errNotRFB        = errors.New("not an RFB handshake that QEMU offers")
)

// rfbHandshake passes one message at a time, so that nothing reaches QEMU out of turn.
type rfbHandshake struct{ client, server net.Conn }

// follow returns nil once the client is in.
func (h rfbHandshake) follow(ctx context.Context, visitor *vncVisitor) error {
	if err := h.client.SetDeadline(time.Now().Add(vncGreetingTime)); err != nil {
		return err
	}
	security, err := h.negotiate()
	if err == nil {
		err = h.client.SetDeadline(time.Time{})
	}
	if err != nil || security == rfbNone {
		return err
	}
	if _, err := passBytes(h.client, h.server, rfbChallengeSize); err != nil {
		return err
	}
	response, err := readBytes(h.client, rfbChallengeSize)
	if err != nil {
		return err
	}
	var verdict []byte
	err = visitor.try(ctx, func() bool {
		if _, err := h.server.Write(response); err == nil {
			verdict, _ = readBytes(h.server, len(rfbAccepted)) // no verdict is a refusal
		}
		return string(verdict) == rfbAccepted
	})
	if err != nil {
		return err
	}
	if _, err = h.client.Write(verdict); string(verdict) == rfbAccepted {
		return err
	}
	_, _ = io.CopyN(h.client, h.server, rfbMaxReason) // QEMU says why, and hangs up
	return errWrongPassword
}

// negotiate returns the security type on which both sides have agreed.
func (h rfbHandshake) negotiate() (byte, error) {
	if _, err := passBytes(h.client, h.server, rfbVersionSize); err != nil {
		return 0, err
	}
	asked, err := readBytes(h.client, rfbVersionSize)
	if err != nil {
		return 0, err
	}
	minor, ok := rfbMinorVersion(asked)
	if !ok {
		return 0, errNotRFB
	}
	// QEMU gets our reading of the version, so that the two cannot disagree on what follows.
	if _, err := fmt.Fprintf(h.server, "RFB 003.%03d\n", minor); err != nil {
		return 0, err
	}
	var offered, chosen []byte
	if minor == 3 { // the server decides
		if offered, err = passBytes(h.client, h.server, 4); err != nil {
			return 0, err
		}
		offered, chosen = offered[3:], offered[3:]
	} else if offered, chosen, err = h.choose(); err != nil {
		return 0, err
	}
	if string(offered) != string(chosen) || chosen[0] != rfbNone && chosen[0] != rfbPassword {
		return 0, errNotRFB
	}
	return chosen[0], nil
}

func (h rfbHandshake) choose() (offered, chosen []byte, err error) {
	count, err := passBytes(h.client, h.server, 1)
	if err != nil {
		return nil, nil, err
	}
	if offered, err = passBytes(h.client, h.server, int(count[0])); err != nil {
		return nil, nil, err
	}
	chosen, err = passBytes(h.server, h.client, 1)
	return offered, chosen, err
}

// rfbMinorVersion maps what viewers send, such as 3.5 or Apple's 3.889, to 3, 7 or 8.
func rfbMinorVersion(version []byte) (int, bool) {
	var minor uint
	if _, err := fmt.Sscanf(string(version), "RFB 003.%3d\n", &minor); err != nil || minor < 3 {
		return 0, false
	}
	if minor < 7 {
		return 3, true
	}
	return int(min(minor, 8)), true
}

func readBytes(from io.Reader, size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(from, data)
	if err != nil {
		return nil, err
	}
	return data, nil
}

func passBytes(to io.Writer, from io.Reader, size int) ([]byte, error) {
	data, err := readBytes(from, size)
	if err == nil {
		_, err = to.Write(data)
	}
	return data, err
}

package qemu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// UserModeAddress is the address that QEMU's own DHCP server gives the guest.
const UserModeAddress = "10.0.2.15"

// Forward is a port on the host's loopback that leads to a user-mode guest.
type Forward struct {
	Network string // "tcp" or "udp"
	Host    netip.AddrPort
}

func (m *Monitor) human(ctx context.Context, command string) (string, error) {
	output, err := call[string](ctx, m, "human-monitor-command", struct {
		Line string `json:"command-line"`
	}{command})
	return strings.TrimSpace(output), err
}

// AddForward opens a free port that leads to the guest's port.
func (m *Monitor) AddForward(ctx context.Context, network string, guestPort uint16) (Forward, error) {
	// QEMU does not say which port it picked. A loopback address of our own tells
	// this forward from those that other commands are adding.
	var random [3]byte
	_, _ = rand.Read(random[:]) // never fails
	addr := netip.AddrFrom4([4]byte{127, random[0]%254 + 1, random[1], random[2]%254 + 1})
	complaint, err := m.human(ctx, fmt.Sprintf("hostfwd_add %s %s:%s:0-:%d", netdevID, network, addr, guestPort))
	if err == nil && complaint != "" {
		err = errors.New(complaint)
	}
	if err != nil {
		return Forward{}, err
	}
	table, err := m.human(ctx, "info usernet")
	if err != nil {
		return Forward{}, err
	}
	for line := range strings.Lines(table) {
		// Protocol[State], descriptor, source address, source port, ...
		if f := strings.Fields(line); len(f) > 3 && f[2] == addr.String() {
			port, err := strconv.ParseUint(f[3], 10, 16)
			return Forward{network, netip.AddrPortFrom(addr, uint16(port))}, err
		}
	}
	return Forward{}, fmt.Errorf("QEMU does not list the forward on %s that it added", addr)
}

// DialGuest connects to a TCP port of a user-mode guest, and leaves no port open.
// It succeeds even if nothing listens in the guest; the connection then ends at once.
func (m *Monitor) DialGuest(ctx context.Context, port uint16) (net.Conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Once begun, see it through: cancelling half way would leave the port open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	forward, err := m.AddForward(ctx, "tcp", port)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", forward.Host.String())
	if err == nil {
		// A round trip takes QEMU through its main loop, where it accepts the connection.
		_, err = m.Status(ctx)
	}
	_, removeErr := m.human(ctx, fmt.Sprintf("hostfwd_remove %s tcp:%s", netdevID, forward.Host))
	if err = errors.Join(err, removeErr); err != nil && conn != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, err
}

package qemu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

// The first release gave user-mode guests QEMU's own network, slirp. This file is for
// RAM that it saved, and for VMs that it started and that still run.

// spareSlirpID names a slirp that is connected to nothing. Saved RAM with a section for slirp loads only beside one.
const spareSlirpID = "spare"

// DropSpareSlirp removes that slirp once the guest is loaded, so that the next save has no section for it.
func (m *Monitor) DropSpareSlirp(ctx context.Context) error {
	return do(ctx, m, "netdev_del", struct {
		ID string `json:"id"`
	}{spareSlirpID})
}

// hmp runs a command of QEMU's human monitor, and returns its output.
func (m *Monitor) hmp(ctx context.Context, command string) (string, error) {
	output, err := call[string](ctx, m, "human-monitor-command", struct {
		Line string `json:"command-line"`
	}{command})
	return strings.TrimSpace(output), err
}

// ForwardSlirp opens a free port on the host's loopback that leads to the guest's port. protocol is tcp or udp.
func (m *Monitor) ForwardSlirp(ctx context.Context, protocol string, guestPort uint16) (netip.AddrPort, error) {
	// QEMU does not say which port it picked. A loopback address of our own finds it in QEMU's table.
	var random [3]byte
	_, _ = rand.Read(random[:]) // never fails
	addr := netip.AddrFrom4([4]byte{127, random[0]%254 + 1, random[1], random[2]%254 + 1})
	if _, err := m.hmp(ctx, fmt.Sprintf("hostfwd_add %s %s:%s:0-:%d", netdevID, protocol, addr, guestPort)); err != nil {
		return netip.AddrPort{}, err
	}
	table, err := m.hmp(ctx, "info usernet")
	if err != nil {
		return netip.AddrPort{}, err
	}
	for line := range strings.Lines(table) {
		// Protocol[State], descriptor, source address, source port, ...
		if fields := strings.Fields(line); len(fields) >= 4 && fields[2] == addr.String() {
			return netip.ParseAddrPort(fields[2] + ":" + fields[3])
		}
	}
	return netip.AddrPort{}, errors.New("QEMU opened no port to the guest")
}

// DialSlirp connects to a TCP port of the guest, and leaves no port open.
// It succeeds even if nothing listens in the guest; the connection then ends at once.
func (m *Monitor) DialSlirp(ctx context.Context, port uint16) (net.Conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// From here on, cancellation is ignored: stopping half way would leave the port open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	forward, err := m.ForwardSlirp(ctx, "tcp", port)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", forward.String())
	if err == nil {
		// A round trip takes QEMU through its main loop, where it accepts the connection.
		_, err = m.Status(ctx)
	}
	_, removeErr := m.hmp(ctx, fmt.Sprintf("hostfwd_remove %s tcp:%s", netdevID, forward)) // even if the dial failed
	err = errors.Join(err, removeErr)
	if err != nil && conn != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, err
}

package supervisor

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
)

// Sockets are a VM's bound host ports: the guest's, then VNC's.
type Sockets []*os.File

// Close closes this process's descriptors. A supervisor keeps its own.
func (s Sockets) Close() {
	for _, file := range s {
		_ = file.Close()
	}
}

// Bind takes every host port of the run, and fills in the numbers of those that the kernel picks.
func (r *Run) Bind() (sockets Sockets, err error) {
	defer func() {
		if err != nil {
			sockets.Close()
		}
	}()
	r.Ports = r.clone()
	for _, port := range r.all() {
		file, err := bindPort(port)
		if err != nil {
			return sockets, err
		}
		sockets = append(sockets, file)
	}
	if r.VNC.IsValid() {
		file, _, err := bind(r.VNC, false)
		if err != nil {
			return sockets, bindError(fmt.Sprintf("VNC port %d", r.VNC.Port()), r.VNC.Addr(), err)
		}
		sockets = append(sockets, file)
	}
	return sockets, nil
}

// bindPort takes a host port, and fills in its number if the kernel picks that.
func bindPort(port *network.Port) (*os.File, error) {
	file, bound, err := bind(netip.AddrPortFrom(port.Addr, port.Host), port.UDP)
	if err != nil {
		return nil, bindError(fmt.Sprintf("host port %d", port.Host), port.Addr, err)
	}
	port.Host = bound
	return file, nil
}

func bind(at netip.AddrPort, udp bool) (*os.File, uint16, error) {
	family := "" // Go would take 0.0.0.0 to mean IPv6 as well
	if at.Addr().Is4() {
		family = "4"
	}
	if udp {
		conn, err := net.ListenUDP("udp"+family, net.UDPAddrFromAddrPort(at))
		if err != nil {
			return nil, 0, err
		}
		defer conn.Close()
		file, err := conn.File()
		return file, portOf(conn.LocalAddr()), err
	}
	listener, err := net.ListenTCP("tcp"+family, net.TCPAddrFromAddrPort(at))
	if err != nil {
		return nil, 0, err
	}
	defer listener.Close()
	file, err := listener.File()
	return file, portOf(listener.Addr()), err
}

func portOf(addr net.Addr) uint16 {
	at, _ := netip.ParseAddrPort(addr.String()) // an IP socket's address always parses
	return at.Port()
}

func bindError(port string, addr netip.Addr, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fault.Conflict.Errorf("%s on %s is already in use; free it or pick another", port, addr)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fault.Invalid.Errorf("cannot listen on %s: %s is not an address of this host", port, addr)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("cannot listen on %s: ports below 1024 need root", port)
	}
	return fmt.Errorf("cannot listen on %s: %w", port, err)
}

package usernet

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"cocoon-macos/internal/network"
)

const (
	nameServerTimeout = 4 * time.Second
	maxNameServers    = 3 // as in the C library
	maxUDPAnswer      = 4096
)

// hostNameServers returns the host's resolvers as they are now, since a laptop's change with its network.
func hostNameServers() (servers []netip.AddrPort) {
	for _, text := range network.NameServers(network.ResolvConf) {
		if addr, err := netip.ParseAddr(text); err == nil && len(servers) < maxNameServers {
			servers = append(servers, netip.AddrPortFrom(addr, dnsPort))
		}
	}
	if len(servers) == 0 { // as resolv.conf(5) says
		return []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:53")}
	}
	return servers
}

// ask returns the answer of the first server that gives one.
func ask(ctx context.Context, servers []netip.AddrPort, transport Protocol, query dnsmessage.Message) ([]byte, error) {
	// The guest must not know the id, or it could forge the answer that decides what a name admits.
	guestID := query.ID
	var id [2]byte
	_, _ = rand.Read(id[:]) // never fails
	query.ID = binary.BigEndian.Uint16(id[:])
	err := errors.New("the host has no name server")
	for _, server := range servers {
		var answer []byte
		if answer, err = askServer(ctx, server, transport, query); err == nil {
			binary.BigEndian.PutUint16(answer, guestID)
			return answer, nil
		}
	}
	return nil, err
}

func askServer(ctx context.Context, server netip.AddrPort, transport Protocol, query dnsmessage.Message) ([]byte, error) {
	message, err := query.Pack()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, nameServerTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, string(transport), server.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, buffer := socket, make([]byte, maxUDPAnswer)
	if transport == TCP {
		conn, buffer = datagramStream{socket}, make([]byte, maxDatagram)
	}
	if _, err := conn.Write(message); err != nil {
		return nil, err
	}
	for {
		size, err := conn.Read(buffer)
		if err != nil {
			return nil, err
		}
		if header, err := new(dnsmessage.Parser).Start(buffer[:size]); err == nil && header.Response && header.ID == query.ID {
			return buffer[:size], nil
		}
	}
}

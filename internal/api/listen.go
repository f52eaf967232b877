package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"cocoon-macos/internal/admission"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/userfile"
)

// resolve checks where and how the server is to listen. The TLS configuration is nil for plain HTTP.
func (c Config) resolve(ctx context.Context) (hosts allowedHosts, tlsConfig *tls.Config, err error) {
	address := cmp.Or(strings.TrimSpace(c.Listen), DefaultListen)
	hosts.name, hosts.addr, err = parseListen(ctx, address)
	if err != nil {
		return hosts, nil, err
	}
	if hosts.proxy, err = parseProxy(strings.TrimSpace(c.ProxyURL)); err != nil {
		return hosts, nil, err
	}
	switch {
	case (c.CertFile == "") != (c.KeyFile == ""):
		return hosts, nil, fault.Invalid.Errorf("--tls-cert and --tls-key go together; give both")
	case c.CertFile != "":
		pair, err := userfile.ReadKeyPair(ctx, c.CertFile, c.KeyFile)
		if err != nil {
			return hosts, nil, fault.Invalid.Errorf("cannot use --tls-cert and --tls-key, which must be PEM files that match: %w", err)
		}
		hosts.cert = pair.Leaf
		tlsConfig = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	case !hosts.addr.IP.IsLoopback() && hosts.proxy == nil:
		return hosts, nil, fault.Invalid.Errorf("%s is not loopback, so the token would cross the network in the clear; give --tls-cert and --tls-key, or --behind-proxy", hosts.addr)
	}
	return hosts, tlsConfig, nil
}

func parseListen(ctx context.Context, text string) (string, *net.TCPAddr, error) {
	name, portText, err := net.SplitHostPort(text)
	if err != nil {
		name = "127.0.0.1"
		portText = text
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", nil, fault.Invalid.Errorf("--listen %q is not an address; write it like %s or [::]:8470", text, DefaultListen)
	}
	if name == "" {
		return "", &net.TCPAddr{Port: int(port)}, nil
	}
	found, err := net.DefaultResolver.LookupIPAddr(ctx, name)
	if err != nil {
		return "", nil, fault.Invalid.Errorf("--listen %q: %w", text, err)
	}
	return name, &net.TCPAddr{IP: found[0].IP, Zone: found[0].Zone, Port: int(port)}, nil
}

func parseProxy(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, fault.Invalid.Errorf("--behind-proxy takes the URL at which clients reach the proxy, such as https://macs.example.com")
	}
	return u.JoinPath("/"), nil
}

func bind(addr *net.TCPAddr) (net.Listener, error) {
	network := "tcp"
	if addr.IP.To4() != nil { // else 0.0.0.0 would open IPv6 too
		network = "tcp4"
	}
	listener, err := net.ListenTCP(network, addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fault.Conflict.Errorf("%s is in use; end what listens there, or pick another with --listen", addr)
	case err != nil:
		return nil, fmt.Errorf("%w; pick another address with --listen", err)
	}
	limits := admission.Limits{Connections: maxConnections, Anonymous: maxAnonymous, AnonymousBytes: maxAnonymousBytes}
	return admission.Listen(listener, limits), nil
}

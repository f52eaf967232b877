package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"cocoon-macos/internal/fault"
)

// site is the names by which the server may be called. Any other name in a request may
// be a stranger's, pointed at this address to lend a web page the server's origin.
type site struct {
	addr  *net.TCPAddr
	name  string // as given to --listen
	cert  *x509.Certificate
	proxy *url.URL
}

func (c Config) site(ctx context.Context) (s site, secure *tls.Config, err error) {
	if s.name, s.addr, err = parseListen(ctx, cmp.Or(strings.TrimSpace(c.Listen), DefaultListen)); err != nil {
		return s, nil, err
	}
	if s.proxy, err = parseProxy(strings.TrimSpace(c.ProxyURL)); err != nil {
		return s, nil, err
	}
	switch {
	case (c.CertFile == "") != (c.KeyFile == ""):
		return s, nil, fault.Invalid.Errorf("--tls-cert and --tls-key go together; give both")
	case c.CertFile != "":
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return s, nil, fault.Invalid.Errorf("cannot use --tls-cert and --tls-key, which must be PEM files that match: %w", err)
		}
		s.cert, secure = pair.Leaf, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	case !s.addr.IP.IsLoopback() && s.proxy == nil:
		return s, nil, fault.Invalid.Errorf("%s is not loopback, so the token would cross the network in the clear; give --tls-cert and --tls-key, or --behind-proxy", s.addr)
	}
	return s, secure, nil
}

func parseListen(ctx context.Context, text string) (string, *net.TCPAddr, error) {
	name, portText, err := net.SplitHostPort(text)
	if err != nil {
		name, portText = "127.0.0.1", text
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

// url is the console's address, for someone on this host or, where that can be told, elsewhere.
func (s site) url() string {
	if s.proxy != nil {
		return s.proxy.String()
	}
	u, name := url.URL{Scheme: "http", Path: "/"}, s.name
	if s.addr.IP.IsUnspecified() {
		name = "localhost"
	}
	if s.cert != nil {
		if u.Scheme = "https"; s.addr.IP.IsUnspecified() || s.cert.VerifyHostname(name) != nil {
			name = cmp.Or(certifiedName(s.cert), name)
		}
	}
	u.Host = net.JoinHostPort(name, strconv.Itoa(s.addr.Port))
	return u.String()
}

func certifiedName(cert *x509.Certificate) string {
	for _, name := range cert.DNSNames {
		if !strings.HasPrefix(name, "*") {
			return name
		}
	}
	if len(cert.IPAddresses) > 0 {
		return cert.IPAddresses[0].String()
	}
	return ""
}

// check refuses a request that is addressed to another site, or comes from a page of one.
func (s site) check(r *http.Request) error {
	if !s.answersTo(r) {
		return refuse(http.StatusForbidden, "this server does not answer to the host %.100q; use its address, or start it with --behind-proxy", r.Host)
	}
	own := &url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil {
		own.Scheme = "https"
	}
	if s.proxy != nil && strings.EqualFold(own.Hostname(), s.proxy.Hostname()) {
		own = s.proxy // the connection does not show its scheme or its port
	}
	for _, text := range r.Header.Values("Origin") {
		origin, err := url.Parse(text)
		if err != nil || !sameOrigin(origin, own) && !sameOrigin(origin, s.proxy) {
			return refuse(http.StatusForbidden, "pages from %.100q may not call this server; open its own console", text)
		}
	}
	return nil
}

// answersTo ignores the port, which a tunnel changes.
func (s site) answersTo(r *http.Request) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if ip, err := netip.ParseAddr(name); err == nil {
		local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if ip.IsLoopback() || ok && local.IP.Equal(ip.AsSlice()) {
			return true
		}
	}
	return name == "localhost" || name != "" && strings.EqualFold(name, s.name) ||
		s.proxy != nil && strings.EqualFold(name, s.proxy.Hostname()) ||
		s.cert != nil && s.cert.VerifyHostname(name) == nil
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return b != nil && a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

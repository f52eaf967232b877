package lab

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cocoon-macos/test/harness"
)

// The addresses of an Internet. They are public, so that a policy takes them for the world's, but exist only between its two Machines.
const (
	HostAddress  = "11.0.0.1"
	WebAddress   = "11.0.0.2" // web.test, and every name under wild.test
	OtherAddress = "11.0.0.3" // other.test, and what alias.test leads to
	Web6Address  = "2a00:1::2"
)

// Internet is a host for VMs, with a cable to a Machine that plays the world and its name server.
// The name own.test leads back to the host.
type Internet struct {
	Host, World *Machine
	queries     string // the name server's log
}

// NewInternet returns an Internet that ends with the test.
func NewInternet(tb testing.TB) Internet {
	tb.Helper()
	internet := Internet{Host: New(tb), World: New(tb), queries: filepath.Join(tb.TempDir(), "queries")}
	internet.Host.Cable(internet.World, "wan")
	internet.Host.Shell(`
		ip addr add ` + HostAddress + `/24 dev wan
		ip addr add 2a00:1::1/64 dev wan nodad
		echo "nameserver 11.0.0.53" >/run/resolv.conf
		mount --bind /run/resolv.conf /etc/resolv.conf`)
	internet.World.Shell(`
		for address in ` + WebAddress + " " + OtherAddress + ` 11.0.0.53; do ip addr add $address/24 dev wan; done
		ip addr add ` + Web6Address + `/64 dev wan nodad`)
	dnsmasq := internet.World.Command("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/test/",
		"--listen-address=11.0.0.53", "--bind-interfaces", "--log-queries", "--log-facility="+internet.queries,
		"--host-record=web.test,"+WebAddress, "--host-record=other.test,"+OtherAddress, "--host-record=six.test,"+Web6Address,
		"--host-record=own.test,"+HostAddress, "--address=/wild.test/"+WebAddress, "--cname=alias.test,other.test")
	harness.Check(tb, dnsmasq.Start())
	tb.Cleanup(func() { _ = dnsmasq.Wait() })
	harness.Eventually(tb, "the name server", func() bool { return internet.World.Listening() != "" })
	return internet
}

// Queries returns the name server's log.
func (i Internet) Queries() string {
	return string(harness.Must[[]byte](i.World.TB)(os.ReadFile(i.queries)))
}

// Serve calls serve for each TCP connection to address, and then closes that. It ends with the test.
func (m *Machine) Serve(address string, serve func(net.Conn)) {
	m.TB.Helper()
	listener := harness.Must[net.Listener](m.TB)(on(m, func() (net.Listener, error) { return net.Listen("tcp", address) }))
	ctx := m.TB.Context()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				serve(conn)
			}()
		}
	}()
}

// Greet answers each TCP connection and each datagram to address with one line. It keeps a connection until its client ends it.
func (m *Machine) Greet(address, word string) {
	m.TB.Helper()
	m.Serve(address, func(conn net.Conn) {
		_, _ = io.WriteString(conn, word+"\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	socket := harness.Must[net.PacketConn](m.TB)(on(m, func() (net.PacketConn, error) { return net.ListenPacket("udp", address) }))
	context.AfterFunc(m.TB.Context(), func() { _ = socket.Close() })
	go func() {
		buffer := make([]byte, 2048)
		for _, from, err := socket.ReadFrom(buffer); err == nil; _, from, err = socket.ReadFrom(buffer) {
			_, _ = socket.WriteTo([]byte(word+"\n"), from)
		}
	}()
}

// Probe is where InstallProbe puts the program test/probe in a guest.
const Probe = "/tmp/probe"

// InstallProbe builds that program and copies it into a running guest.
func InstallProbe(h *harness.Host, vm string) {
	h.TB.Helper()
	program := filepath.Join(h.TB.TempDir(), "probe")
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", program, "./test/probe")
	build.Dir = harness.Root(h.TB)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	harness.Check(h.TB, build.Run())
	h.OK("vm", "cp", program, vm+":"+Probe)
}

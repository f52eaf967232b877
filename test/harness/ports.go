package harness

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"
)

// Listen takes a free port on loopback until the listener is closed or the test ends.
func Listen(tb testing.TB) (net.Listener, int) {
	tb.Helper()
	listener := Must[net.Listener](tb)(net.Listen("tcp4", "127.0.0.1:0"))
	tb.Cleanup(func() { _ = listener.Close() })
	return listener, int(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

// FreePort returns a port on loopback that nothing has. It is below the range from which
// the kernel picks, so no other test's connection takes it meanwhile.
func FreePort(tb testing.TB) int {
	tb.Helper()
	for {
		port := 10000 + rand.IntN(20000)
		if listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
}

// Greeting returns the first four bytes from a port on loopback, or "" if nothing listens.
func Greeting(port int) string {
	conn, err := net.Dial("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	first := []byte("????")
	_, _ = io.ReadFull(conn, first)
	return string(first)
}

package registry

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// serveRaw hands each connection on a loopback port to handle.
func serveRaw(t *testing.T, handle func(from *bufio.Reader, to io.Writer)) (host string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			handle(bufio.NewReader(conn), conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestPlainHTTPOnLoopbackHoweverItAnswersTLS(t *testing.T) {
	const tlsHandshake = 0x16
	manifest := marshal(t, v1.MediaTypeImageManifest, "", []v1.Descriptor{orasFile("disk.qcow2", 1)}, nil)
	for _, complaint := range []string{"HTTP/1.1 400 Bad Request\r\n\r\n", "<!DOCTYPE HTML>\n", "Bad request\n", ""} {
		host := serveRaw(t, func(from *bufio.Reader, to io.Writer) {
			if first, err := from.Peek(1); err != nil || first[0] == tlsHandshake {
				fmt.Fprint(to, complaint)
			} else if _, err := http.ReadRequest(from); err == nil {
				fmt.Fprintf(to, "HTTP/1.0 200 OK\r\n\r\n%s", manifest)
			}
		})
		if _, err := open(t, host+"/mac", anonymous()).Resolve(t.Context()); err != nil {
			t.Errorf("with the answer %q: %v", complaint, err)
		}
	}
}

func TestAPortOfAnotherProtocolIsNotRetried(t *testing.T) {
	host := serveRaw(t, func(from *bufio.Reader, to io.Writer) {
		_, _ = from.Peek(1)
		fmt.Fprint(to, "SSH-2.0-test\r\n")
	})
	if _, err := open(t, host+"/mac", anonymous()).Resolve(t.Context()); err == nil || err.Error() != host+" does not speak HTTP; check the port" {
		t.Errorf("got %v", err)
	}
}

package node

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"cocoon-macos/test/harness"
)

func TestUnknownCallersCannotFillTheEndpoint(t *testing.T) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("node", nil, nil)
	harness.Check(t, err)
	certificate := harness.Must[tls.Certificate](t)(tls.X509KeyPair(certPEM, keyPEM))
	listener := harness.Must[net.Listener](t)(listenTLS(netip.MustParseAddrPort("127.0.0.1:0"), certificate))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- (&endpoint{listener, http.NotFoundHandler()}).serve(ctx) }()
	defer func() {
		stop()
		harness.Check(t, <-ended)
	}()
	client := &tls.Config{InsecureSkipVerify: true}
	const callers = 3 // whose headers do not fit together
	finish := make(chan struct{})
	answered := make(chan bool)
	closed := make(chan struct{}, callers)
	for range callers {
		conn := harness.Must[*tls.Conn](t)(tls.Dial("tcp", listener.Addr().String(), client))
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: node\r\nConnection: close\r\nPadding: "+strings.Repeat("a", maxHeaders*3/4))
		go func() {
			<-finish
			_, _ = io.WriteString(conn, "\r\n\r\n")
		}()
		go func() {
			response, _ := io.ReadAll(conn)
			closed <- struct{}{}
			answered <- strings.Contains(string(response), "404")
		}()
	}
	select {
	case <-closed:
	case <-time.After(harness.Patience):
		t.Error("no connection was closed to make room")
	}
	close(finish)
	count := 0
	for range callers {
		if <-answered {
			count++
		}
	}
	if count != callers-1 {
		t.Errorf("%d callers were answered, want %d", count, callers-1)
	}
}

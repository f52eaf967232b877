package bench

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"k8s.io/client-go/util/cert"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
)

// flood is many connections that each send the start of a request, and then nothing.
type flood struct {
	what     string
	count    int
	protocol string
	start    func(token string) string
}

func floods() []flood {
	stalled := func(line string, length int) func(string) string {
		return func(token string) string {
			const head = "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n"
			return fmt.Sprintf(head, line, token, length) + strings.Repeat(" ", length-1)
		}
	}
	shortHeaders := "GET / HTTP/1.1\r\n" // many short ones take the most memory
	for i := 0; len(shortHeaders) < 31<<10; i++ {
		shortHeaders += strconv.FormatInt(int64(i), 36) + ":\n"
	}
	return []flood{
		{"200 stalled JSON bodies", 200, "http/1.1", stalled("POST /v1/gc", 4<<20)},
		{"200 stalled uploads", 200, "http/1.1", stalled("POST /v1/images/import?ref=a", 2<<20)},
		{"2,100 idle connections", 2100, "http/1.1", func(string) string { return "" }},
		{"2,100 stalled headers", 2100, "http/1.1", func(string) string { return shortHeaders }},
		{"2,100 clients asking for 100 HTTP/2 streams", 2100, "h2", func(string) string { return unreadStreams(100) }},
	}
}

// unreadStreams asks for the console's page many times over HTTP/2, and gives the server no room to send it.
func unreadStreams(count uint32) string {
	var out, block bytes.Buffer
	out.WriteString(http2.ClientPreface)
	framer := http2.NewFramer(&out, nil)
	encoder := hpack.NewEncoder(&block)
	// Writes to a buffer cannot fail.
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	for i := range count {
		block.Reset()
		for name, value := range map[string]string{":method": "GET", ":scheme": "https", ":authority": "localhost", ":path": "/"} {
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
	}
	return out.String()
}

// BenchmarkAPIFlood sends each flood to a server of its own, over TLS. With the connections still open,
// it times a listing on a new connection, and reads the server's peak resident memory.
func BenchmarkAPIFlood(b *testing.B) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	harness.Check(b, err)
	pair := filepath.Join(b.TempDir(), "pair.pem")
	harness.Check(b, os.WriteFile(pair, append(certPEM, keyPEM...), 0o600))
	for _, f := range floods() {
		s := harness.New(b).Serve("--tls-cert", pair, "--tls-key", pair)
		s.Client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		conns := f.send(strings.TrimPrefix(s.URL, "https://"), s.Token)
		took := harness.Must[time.Duration](b)(listOverHTTP(s, 0))
		status := harness.Must[[]byte](b)(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID)))
		peak := harness.Must[int64](b)(strconv.ParseInt(string(peakPattern.FindSubmatch(status)[1]), 10, 64)) * size.KiB
		detail := fmt.Sprintf("%d connected; a listing then took %s", len(conns), took.Round(time.Millisecond))
		atMost("API: peak MiB with "+f.what, float64(peak)/float64(size.MiB), 256, detail)
		for _, conn := range conns {
			_ = conn.Close()
		}
		s.Stop()
	}
}

// send makes the connections, and then writes to all at once. The server may close any of them, so errors are expected.
func (f flood) send(address, token string) (conns []net.Conn) {
	const senders = 20
	start := f.start(token)
	client := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{f.protocol, "http/1.1"}}
	var mu sync.Mutex
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for range f.count / senders {
				conn, err := tls.DialWithDialer(&net.Dialer{Timeout: harness.Patience}, "tcp", address, client)
				if err != nil {
					continue
				}
				mu.Lock()
				conns = append(conns, conn)
				mu.Unlock()
			}
		})
	}
	sending.Wait()
	for _, conn := range conns {
		sending.Go(func() {
			_ = conn.SetDeadline(time.Now().Add(harness.Patience))
			_, _ = io.WriteString(conn, start)
		})
	}
	sending.Wait()
	return conns
}

package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// DefaultPatience is how long a transfer is retried while it makes no progress.
const DefaultPatience = 2 * time.Minute

const maxRedirects = 10

// Client is HTTP for long transfers on a bad network. It gives up on a silent
// connection, and marks the errors that Retry should try again.
type Client struct {
	HTTP *http.Client

	patience  time.Duration
	transport *http.Transport
	reached   atomic.Bool // a server has answered

	// The three times below are durations since began.
	began        time.Time
	lastProgress atomic.Int64
	lastWarning  atomic.Int64 // about a retry
	pausedUntil  atomic.Int64 // as a Retry-After asked
}

// NewClient returns a client with this patience, or DefaultPatience for 0. It honours the
// proxy and certificate variables of the environment.
func NewClient(patience time.Duration) *Client {
	if patience == 0 {
		patience = DefaultPatience
	}
	// Servers throttle by connection, and HTTP/2 would put every request on one.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	c := &Client{patience: patience, began: time.Now(), transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		Protocols:              &protocols,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    MaxConnections,
		IdleConnTimeout:        time.Minute,
		TLSHandshakeTimeout:    patience,
		MaxResponseHeaderBytes: 1 << 20,
		WriteBufferSize:        64 << 10,
	}}
	c.HTTP = &http.Client{Transport: roundTripper(c.roundTrip), CheckRedirect: checkRedirect}
	return c
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return fmt.Errorf("the server redirected more than %d times", maxRedirects)
	}
	req.Header.Del("Referer") // it would hand a signed URL to the next host
	return nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (c *Client) roundTrip(req *http.Request) (*http.Response, error) {
	silence := c.patience / 2
	ctx, cancel := context.WithCancelCause(req.Context())
	dog := watchdog{ctx: ctx, cancel: cancel, silence: silence, timer: time.AfterFunc(silence, func() {
		cancel(Transient(fmt.Errorf("%s has been silent for %s", req.URL.Host, silence)))
	})}
	watched := req.Clone(ctx)
	if watched.Header.Get("User-Agent") == "" {
		watched.Header.Set("User-Agent", "cocoon-macos")
	}
	if req.Body != nil && req.Body != http.NoBody {
		watched.Body = requestBody{req.Body, dog}
	}
	resp, err := c.transport.RoundTrip(watched)
	if err != nil {
		defer dog.end()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, c.explain(req.URL.Host, err)
	}
	dog.timer.Stop()
	c.reached.Store(true)
	resp.Request = req
	resp.Body = responseBody{resp.Body, dog}
	if err := checkBusy(resp); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// ErrPlainHTTP marks a server that answered a TLS hello with something else, most likely plain HTTP.
var ErrPlainHTTP = errors.New("does not speak TLS")

// explain describes a failed request, and marks it as transient unless another attempt would fail too.
func (c *Client) explain(host string, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s: %w; for a private authority, name its certificate in SSL_CERT_FILE", host, err)
	}
	// Conn is set only for the first record. Not every server begins its complaint with a status line.
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return fmt.Errorf("%s %w", host, ErrPlainHTTP)
	}
	if strings.Contains(err.Error(), "malformed HTTP") && !c.reached.Load() { // net/http has no type for it
		return fmt.Errorf("%s does not speak HTTP; check the port", host)
	}
	// Before any answer, this is a mistyped name or no network at all.
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") && !c.reached.Load() {
		return fmt.Errorf("cannot reach %s: %w", host, err)
	}
	return Transient(fmt.Errorf("the connection to %s failed: %w", host, err))
}

// watchdog cancels a request whose peer falls silent.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	silence time.Duration
}

func (w watchdog) end() {
	w.timer.Stop()
	w.cancel(nil)
}

type requestBody struct {
	io.ReadCloser
	dog watchdog
}

func (b requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.dog.timer.Reset(10 * b.dog.silence) // a registry checks an upload before it answers
	} else {
		b.dog.timer.Reset(b.dog.silence)
	}
	return n, err
}

type responseBody struct {
	io.ReadCloser
	dog watchdog
}

func (b responseBody) Read(p []byte) (int, error) {
	b.dog.timer.Reset(b.dog.silence)
	n, err := b.ReadCloser.Read(p)
	b.dog.timer.Stop() // a slow disk is not the server's silence
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case b.dog.ctx.Err() != nil:
		return n, context.Cause(b.dog.ctx)
	}
	return n, Transient(fmt.Errorf("the connection broke: %w", err))
}

func (b responseBody) Close() error {
	defer b.dog.end()
	return b.ReadCloser.Close()
}

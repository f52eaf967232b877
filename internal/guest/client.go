package guest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/vocab"
)

// ErrGone marks a Dial error that no retry will cure, because the VM has ended.
var ErrGone = errors.New("the VM is no longer running")

// ErrRefused marks a login that the guest turned down.
var ErrRefused = errors.New("the guest refused the login")

var errClosedPort = errors.New("nothing listens on the guest's SSH port (in macOS, turn on Remote Login)")

// keepAliveRequest is a request that sshd answers, with no other effect.
const keepAliveRequest = "keepalive@openssh.com"

// loginTimeout bounds a login to a guest that has stalled. It is sshd's own limit.
const loginTimeout = 2 * time.Minute

// Target says how to reach one guest.
type Target struct {
	Dial        func(context.Context) (net.Conn, error) // to its SSH port
	Login       Login
	HostKeyFile string    // pinned at the first login, in known_hosts form
	Started     time.Time // when QEMU started

	// AwaitEnd lets every connection end with its VM, and say why. It may be nil.
	AwaitEnd AwaitEnd

	resumed bool
}

// Client is one SSH connection to a guest. Its methods may be called concurrently,
// but sshd allows few channels on a connection: give each task a client of its own.
type Client struct {
	conn     ssh.Conn
	login    Login
	awaitEnd AwaitEnd

	copiesAsRoot bool
	shared       []string // see Sharing
}

// Connect makes one attempt to log in.
func Connect(ctx context.Context, target Target) (*Client, error) {
	conn, err := target.dialSSH(ctx)
	if err != nil {
		return nil, err
	}
	return target.logIn(ctx, conn)
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// bufferedConn is a connection whose first bytes have already been read into a buffer.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// dialSSH dials and waits for the first byte of the SSH banner.
func (t Target) dialSSH(ctx context.Context) (net.Conn, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	return awaitFirstByte(ctx, conn)
}

func (t Target) connect(ctx context.Context) (net.Conn, error) {
	conn, err := t.Dial(ctx)
	if errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, ErrGone) {
		return nil, errClosedPort
	}
	return conn, err
}

// awaitFirstByte returns conn once sshd has begun to speak. launchd accepts connections before sshd runs.
func awaitFirstByte(ctx context.Context, conn net.Conn) (net.Conn, error) {
	reader := bufio.NewReaderSize(conn, 128<<10)
	err := interruptible(ctx, conn, func() error {
		if _, err := reader.Peek(1); err != nil {
			return errClosedPort
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return bufferedConn{conn, reader}, nil
}

// interruptible runs step, which blocks on conn, and closes conn if it fails or ctx ends.
func interruptible(ctx context.Context, conn io.Closer, step func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := step()
	if !stop() {
		return context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func (t Target) logIn(ctx context.Context, conn net.Conn) (*Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, errors.New("the guest stalled during the SSH login"))
	defer cancel()
	stopWatching := t.AwaitEnd.closeAtEnd(conn)
	client := &Client{login: t.Login, awaitEnd: t.AwaitEnd}
	err := interruptible(ctx, conn, func() (err error) {
		// The last password to be sent is the one that worked, so sudo gets it first.
		client.conn, err = t.handshake(conn, func(password string) { client.login = t.Login.preferring(password) })
		return err
	})
	if err != nil {
		stopWatching()
		return nil, err
	}
	go func() {
		_ = client.conn.Wait()
		stopWatching()
	}()
	go keepAlive(client.conn)
	return client, nil
}

// keepAlive ends a connection whose guest has rebooted or hangs. Such a guest sends
// nothing, so a command that prints nothing would otherwise be waited for forever.
func keepAlive(conn ssh.Conn) {
	const (
		interval     = 10 * time.Second
		replyTimeout = 5 * time.Minute
	)
	for {
		time.Sleep(interval)
		hung := time.AfterFunc(replyTimeout, func() { _ = conn.Close() })
		_, _, err := conn.SendRequest(keepAliveRequest, true, nil)
		hung.Stop()
		if err != nil {
			return
		}
	}
}

func (t Target) handshake(conn net.Conn, sent func(password string)) (ssh.Conn, error) {
	methods, err := t.Login.methods(sent)
	if err != nil {
		return nil, err
	}
	pinned, err := readKnownHosts(t.HostKeyFile)
	if err != nil {
		return nil, err
	}
	hostKey := make(chan ssh.PublicKey, 1)
	sshConn, channels, requests, err := ssh.NewClientConn(conn, "guest", &ssh.ClientConfig{
		User:              t.Login.User,
		Auth:              methods,
		HostKeyAlgorithms: pinned.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			select {
			case hostKey <- key:
			default: // a long connection exchanges keys again
			}
			return pinned.check(key)
		},
	})
	if err != nil {
		return nil, t.explain(err)
	}
	client := ssh.NewClient(sshConn, channels, requests)
	return client, pinned.recordLogin(<-hostKey)
}

// explain rewords a failed handshake. The library has no type for a refusal.
func (t Target) explain(err error) error {
	text := err.Error()
	switch {
	case errors.Is(err, errHostKey):
		return errors.Unwrap(err)
	case strings.Contains(text, "unable to authenticate"), strings.Contains(text, "authentication failures"),
		strings.Contains(text, "unexpected message type 51"): // a refusal before any prompt
		if problem := t.Login.certificateProblem(); problem != "" {
			return vocab.Errorf("%w as %q (%s); check %s, %s and %s", ErrRefused, t.Login.User, problem, userField, passwordField, keyField)
		}
		return vocab.Errorf("%w as %q; check %s, %s and %s", ErrRefused, t.Login.User, userField, passwordField, keyField)
	}
	return fmt.Errorf("the guest broke off the SSH login (%w)", err)
}

package usernet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"syscall"

	"cocoon-macos/internal/state"
)

// ErrDown marks a request that no network process answered.
var ErrDown = errors.New("the VM's network process is not running")

// Client reaches the network of the VM in one folder. The rules do not apply to what it dials.
type Client struct{ Folder state.Machine }

// DialTCP connects to a port of the guest. It waits for a guest that has no address yet, until ctx ends or for 75 s.
// If nothing listens there, the error is syscall.ECONNREFUSED.
func (c Client) DialTCP(ctx context.Context, port uint16) (net.Conn, error) {
	conn, _, err := c.call(ctx, request{Dial: TCP, Port: port}, nil)
	return conn, err
}

// DialUDP returns a connection on which each read and each write is one datagram of the guest's port.
func (c Client) DialUDP(ctx context.Context, port uint16) (net.Conn, error) {
	conn, _, err := c.call(ctx, request{Dial: UDP, Port: port}, nil)
	if err != nil {
		return nil, err
	}
	return datagramStream{conn}, nil
}

// SetRules returns once the rules are in force, and the flows that they do not allow are cut.
func (c Client) SetRules(ctx context.Context, rules Rules) error {
	body, err := json.Marshal(rules)
	if err != nil {
		return err
	}
	conn, _, err := c.call(ctx, request{SetRules: true}, body)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Traffic returns what has passed so far. A process of an earlier release refuses the request.
func (c Client) Traffic(ctx context.Context) (Traffic, error) {
	conn, answer, err := c.call(ctx, request{Traffic: true}, nil)
	if err != nil {
		return Traffic{}, err
	}
	return answer.Traffic, conn.Close()
}

func (c Client) call(ctx context.Context, asked request, body []byte) (net.Conn, reply, error) {
	conn, err := state.DialSocket(ctx, c.Folder.Path(state.NetworkSocket))
	if err != nil {
		return nil, reply{}, down(ctx, err)
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer, err := exchange(conn, asked, body)
	switch {
	case !stopWatching() || err != nil:
		err = down(ctx, err)
	case answer.Refused:
		err = fmt.Errorf("port %d of the guest: %w", asked.Port, syscall.ECONNREFUSED)
	case answer.Error != "":
		err = errors.New(answer.Error)
	default:
		return conn, answer, nil
	}
	_ = conn.Close()
	return nil, reply{}, err
}

func exchange(conn net.Conn, asked request, body []byte) (reply, error) {
	if err := writeMessage(conn, asked); err != nil {
		return reply{}, err
	}
	if len(body) > 0 {
		if _, err := conn.Write(body); err != nil {
			return reply{}, err
		}
	}
	return readMessage[reply](conn)
}

// down explains a failure of the private socket. It hides the cause, which callers could take for the guest's refusal.
func down(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w (%s)", ErrDown, cause.Error())
}

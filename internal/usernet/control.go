package usernet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"cocoon-macos/internal/wait"
)

// A client of the private socket sends one request, and reads one reply. Each is JSON in a datagramStream.
// After a dial, the connection then carries the guest's bytes or datagrams. A running network
// outlasts an upgrade, so these fields keep their names and meanings.
type request struct {
	Dial Protocol `json:"dial,omitempty"`
	Port uint16   `json:"port,omitempty"`
	// SetRules says that Rules follow as plain JSON, since they may be too long for a datagram.
	SetRules bool `json:"set_rules,omitempty"`
	Traffic  bool `json:"traffic,omitempty"`
}

type reply struct {
	Error   string  `json:"error,omitempty"`
	Refused bool    `json:"refused,omitempty"` // nothing listens on the guest's port
	Traffic Traffic `json:"traffic,omitzero"`
}

// Traffic counts the bytes of a guest's Ethernet frames, since its network process started.
type Traffic struct {
	Received int64 `json:"received"` // by the guest
	Sent     int64 `json:"sent"`
}

const (
	maxControlMessage = 1024
	requestTimeout    = 30 * time.Second
)

func writeMessage[T request | reply](conn net.Conn, message T) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = datagramStream{conn}.Write(text)
	return err
}

func readMessage[T request | reply](conn net.Conn) (message T, err error) {
	buffer := make([]byte, maxControlMessage)
	size, err := datagramStream{conn}.Read(buffer)
	if err != nil {
		return message, err
	}
	return message, json.Unmarshal(buffer[:size], &message)
}

func (n *Network) serveControl(ctx context.Context, listener *net.UnixListener) error {
	const pauseWithoutDescriptors = 100 * time.Millisecond
	for ctx.Err() == nil {
		client, err := listener.AcceptUnix()
		if err != nil {
			_ = wait.Sleep(ctx, pauseWithoutDescriptors)
			continue
		}
		go func() {
			defer client.Close()
			if err := n.serveClient(ctx, client); err != nil {
				_ = writeMessage(client, reply{Error: err.Error(), Refused: errors.Is(err, errRefused)})
			}
		}()
	}
	return context.Cause(ctx)
}

// serveClient returns an error only before it has replied.
func (n *Network) serveClient(ctx context.Context, client *net.UnixConn) error {
	_ = client.SetReadDeadline(time.Now().Add(requestTimeout))
	asked, err := readMessage[request](client)
	if err != nil {
		return err
	}
	if asked.Traffic {
		return writeMessage(client, reply{Traffic: n.link.trafficSoFar()})
	}
	if asked.SetRules {
		var rules Rules
		if err := json.NewDecoder(client).Decode(&rules); err != nil {
			return err
		}
		n.gate.setRules(rules)
		return writeMessage(client, reply{})
	}
	_ = client.SetReadDeadline(time.Time{})
	switch asked.Dial {
	case TCP:
		return n.connectClient(ctx, client, asked.Port)
	case UDP:
		if err := writeMessage(client, reply{}); err != nil {
			return err
		}
		_ = n.relayDatagrams(datagramStream{client}, asked.Port) // the client sees a failure as the stream's end
		return nil
	}
	return fmt.Errorf("the network does not know the request %+v", asked)
}

func (n *Network) connectClient(ctx context.Context, client *net.UnixConn, port uint16) error {
	// A client sends nothing before the reply. So a read that returns shows that it has given up.
	dialing, giveUp := context.WithTimeoutCause(ctx, connectTimeout, errors.New("the guest does not answer"))
	defer giveUp()
	watching := make(chan struct{})
	go func() {
		defer close(watching)
		_, _ = client.Read(make([]byte, 1))
		giveUp()
	}()
	guest, err := n.dialGuest(dialing, port)
	_ = client.SetReadDeadline(time.Now())
	<-watching
	_ = client.SetReadDeadline(time.Time{})
	if err != nil {
		return err
	}
	if err := writeMessage(client, reply{}); err != nil {
		guest.release()
		return err
	}
	n.relay(ctx, guest, client, n.wideBuffers)
	return nil
}

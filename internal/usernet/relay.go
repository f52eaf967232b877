package usernet

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"cocoon-macos/internal/wait"
)

// Each direction of a connection begins with narrow buffers, so that a flood of connections takes little memory.
// One that fills them gets wide ones, while any are left.
const (
	narrowReceiveBuffer = 12 << 10
	narrowSendBuffer    = 8 << 10
	narrowCopyBuffer    = 2 << 10
	wideBuffer          = 256 << 10
	wideCopyBuffer      = 32 << 10
	maxWideBuffers      = 32
)

// stream is a connection whose two directions end apart.
type stream interface {
	net.Conn
	CloseWrite() error
}

// relay copies both ways, and passes on the end of each direction. It returns once the guest has
// all that was sent to it. A failure on either side, or the end of ctx, resets both.
func (n *Network) relay(ctx context.Context, guest guestConn, outside stream, wideBuffers slots) {
	defer guest.release()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	stopWatching := context.AfterFunc(ctx, func() {
		guest.endpoint.Abort()
		reset(outside)
	})
	defer stopWatching()

	// No copy may be reading the guest's side when that ends, so its state is watched too.
	var sentAll atomic.Bool
	closed := wait.NewSignal()
	watcher := waiter.NewFunctionEntry(waiter.EventHUp|waiter.EventErr, func(waiter.EventMask) {
		switch state := tcp.EndpointState(guest.endpoint.State()); {
		case state == tcp.StateClose && sentAll.Load():
			closed.Raise()
		case state == tcp.StateClose, state == tcp.StateError:
			fail()
		}
	})
	guest.events.EventRegister(&watcher)
	defer guest.events.EventUnregister(&watcher)

	options := guest.endpoint.SocketOptions()
	fromGuest := direction{wideBuffers: wideBuffers, setBufferSize: options.SetReceiveBufferSize}
	toGuest := direction{wideBuffers: wideBuffers, setBufferSize: options.SetSendBufferSize}
	defer fromGuest.release()
	defer toGuest.release()
	var sending sync.WaitGroup
	sending.Go(func() {
		if toGuest.copy(guest, outside) != nil {
			fail()
			return
		}
		sentAll.Store(true)
		_ = guest.CloseWrite() // the watcher sees a failure
	})
	if fromGuest.copy(outside, guest) != nil {
		fail()
	} else {
		_ = outside.CloseWrite() // the other end may have closed, with data that the guest has yet to get
	}
	sending.Wait()
	select {
	case <-closed:
	case <-ctx.Done():
	}
}

// reset closes a connection so that its peer does not take what it has read for the whole.
func reset(conn stream) {
	if tcpConn, ok := conn.(*net.TCPConn); ok {
		_ = tcpConn.SetLinger(0)
	}
	_ = conn.Close()
}

// direction is one direction of a relayed connection.
type direction struct {
	wideBuffers   slots
	setBufferSize func(size int64, notify bool)
	wide          bool
}

// copy is io.Copy with buffers that widen under load.
func (d *direction) copy(to io.Writer, from io.Reader) error {
	buffer := make([]byte, narrowCopyBuffer)
	for {
		size, err := from.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return err
		}
		if size == len(buffer) && !d.wide && d.wideBuffers.take() {
			d.wide = true
			d.setBufferSize(wideBuffer, true)
			buffer = make([]byte, wideCopyBuffer)
		}
	}
}

func (d *direction) release() {
	if d.wide {
		d.wideBuffers.release()
	}
}

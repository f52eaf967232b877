package usernet

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/wait"
)

const (
	// On QEMU's stream, each frame follows its length in four big-endian bytes.
	lengthSize = 4
	maxFrame   = header.EthernetMinimumSize + mtu
	readAhead  = 128 << 10
	// maxUnsent bounds the frames that wait for a guest which is not reading. Further ones are dropped, as by a switch.
	maxUnsent = 2 << 20
)

// link is the cable to QEMU. To the stack it is a device that carries bare IP packets,
// since there is only one guest to send them to.
type link struct {
	*channel.Endpoint
	stream     io.ReadWriter
	dispatcher stack.NetworkDispatcher

	mu       sync.Mutex
	guestMAC tcpip.LinkAddress // of the latest frame
	unsent   []byte
	filled   wait.Signal
	traffic  Traffic
}

func newLink(stream io.ReadWriter) *link {
	endpoint := channel.New(0, mtu, "")
	endpoint.LinkEPCapabilities = stack.CapabilityRXChecksumOffload // a socket damages no frame
	endpoint.SupportedGSOKind = stack.GVisorGSOSupported
	return &link{Endpoint: endpoint, stream: stream, guestMAC: header.EthernetBroadcastAddress, filled: wait.NewSignal()}
}

// readFrames passes each frame to receive, until the stream ends. The frame is valid only during the call.
// It calls caughtUp before it waits for more.
func (l *link) readFrames(receive func(header.Ethernet), caughtUp func()) error {
	reader := bufio.NewReaderSize(l.stream, readAhead)
	next := func(size int) ([]byte, error) {
		if reader.Buffered() < size {
			caughtUp()
		}
		bytes, err := reader.Peek(size)
		_, _ = reader.Discard(len(bytes)) // they are in the buffer
		return bytes, err
	}
	for {
		length, err := next(lengthSize)
		if err != nil {
			return err
		}
		frame, err := next(int(binary.BigEndian.Uint32(length))) // QEMU's largest fits in the buffer
		if err != nil {
			return err
		}
		if len(frame) < header.EthernetMinimumSize || len(frame) > maxFrame {
			continue
		}
		l.noteFrame(frame)
		receive(frame)
	}
}

func (l *link) trafficSoFar() Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.traffic
}

// noteFrame counts a frame from the guest, and learns its MAC.
func (l *link) noteFrame(frame header.Ethernet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traffic.Sent += int64(len(frame))
	const macSize = header.EthernetAddressSize
	if source := frame[macSize : 2*macSize]; string(source) != string(l.guestMAC) {
		l.guestMAC = tcpip.LinkAddress(source)
	}
}

// Attach implements stack.LinkEndpoint.
func (l *link) Attach(dispatcher stack.NetworkDispatcher) {
	l.dispatcher = dispatcher
	l.Endpoint.Attach(dispatcher)
}

// WritePackets implements stack.LinkEndpoint.
func (l *link) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		l.send(packet.NetworkProtocolNumber, packet.AsSlices()...)
	}
	return packets.Len(), nil
}

var gatewayMAC4, gatewayMAC6 = macOf(egress.Gateway4), macOf(egress.Gateway6)

// send queues a frame for the guest. It never blocks.
func (l *link) send(protocol tcpip.NetworkProtocolNumber, parts ...[]byte) {
	source := gatewayMAC4
	if protocol == header.IPv6ProtocolNumber {
		source = gatewayMAC6
	}
	size := header.EthernetMinimumSize
	for _, part := range parts {
		size += len(part)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unsent)+lengthSize+size > maxUnsent {
		return
	}
	l.traffic.Received += int64(size)
	l.unsent = binary.BigEndian.AppendUint32(l.unsent, uint32(size))
	l.unsent = append(l.unsent, l.guestMAC...)
	l.unsent = append(l.unsent, source...)
	l.unsent = binary.BigEndian.AppendUint16(l.unsent, uint16(protocol))
	for _, part := range parts {
		l.unsent = append(l.unsent, part...)
	}
	l.filled.Raise()
}

// writeFrames gives QEMU all queued frames in one write, again and again.
func (l *link) writeFrames(ctx context.Context) error {
	var batch []byte
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.filled:
		}
		l.mu.Lock()
		batch, l.unsent = l.unsent, batch[:0]
		l.mu.Unlock()
		if _, err := l.stream.Write(batch); err != nil {
			return err
		}
	}
}

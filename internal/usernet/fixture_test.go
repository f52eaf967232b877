package usernet

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/state"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// lockedBuffer is a file in memory.
type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) Read(data []byte) (int, error) { return b.buffer.Read(data) }

func (b *lockedBuffer) Truncate(int64) error {
	b.buffer.Reset()
	return nil
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// rawGuest writes frames of its own making to a running Network, and reads its packets.
// With allow "host" at most, that Network can reach nothing but the loopback.
type rawGuest struct {
	*Network
	tb    testing.TB
	cable net.Conn
	log   *lockedBuffer
}

func newRawGuest(tb testing.TB, allow string, nameServers ...netip.AddrPort) rawGuest {
	tb.Helper()
	ours, theirs := net.Pipe()
	g := rawGuest{tb: tb, cable: ours, log: new(lockedBuffer)}
	rules := Rules{Policy: egress.Policy{Mode: egress.None, Allow: must(egress.ParseRules([]string{allow}))}}
	g.Network = must(newNetwork(theirs, rules, surroundings{
		log: g.log, names: loadNames(new(lockedBuffer)),
		nameServers: func() []netip.AddrPort { return nameServers },
		isOnHost:    func(netip.Addr) bool { return false },
	}))
	folder := must(os.MkdirTemp("", "net")) // a socket's path must be short
	control := must(net.ListenUnix("unix", &net.UnixAddr{Name: state.Machine(folder).Path(state.NetworkSocket)}))
	ended := make(chan error)
	go func() { ended <- g.run(context.Background(), control) }()
	tb.Cleanup(func() {
		_ = ours.Close()
		<-ended
		_ = os.RemoveAll(folder)
	})
	_ = ours.SetDeadline(time.Now().Add(patience))
	return g
}

func frameOf(protocol tcpip.NetworkProtocolNumber, content ...[]byte) []byte {
	macs := []byte("\xff\xff\xff\xff\xff\xff\x02\x00\x00\x00\x00\x01")
	return slices.Concat(binary.BigEndian.AppendUint16(macs, uint16(protocol)), slices.Concat(content...))
}

func (p packet) frame() []byte { return frameOf(familyOf(p.to), p.header(), p.payload) }

func (g rawGuest) write(frame []byte) {
	g.tb.Helper()
	if _, err := g.cable.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)); err != nil {
		g.tb.Fatal(err)
	}
}

func (g rawGuest) readFrame() header.Ethernet {
	g.tb.Helper()
	var length uint32
	if err := binary.Read(g.cable, binary.BigEndian, &length); err != nil {
		g.tb.Fatal(err)
	}
	frame := make([]byte, length)
	must(io.ReadFull(g.cable, frame))
	return frame
}

// read returns the next packet of a protocol.
func (g rawGuest) read(protocol tcpip.TransportProtocolNumber) packet {
	g.tb.Helper()
	for {
		frame := g.readFrame()
		if p, _, ok := parsePacket(frame.Type(), frame[header.EthernetMinimumSize:]); ok && p.protocol == protocol {
			return p
		}
	}
}

func guestAt(port int) netip.AddrPort { return netip.AddrPortFrom(guest4, uint16(port)) }

// viaGateway returns the address at which a guest finds a socket of the loopback.
func viaGateway(socket net.Addr) netip.AddrPort {
	return netip.AddrPortFrom(egress.Gateway4, netip.MustParseAddrPort(socket.String()).Port())
}

func synPacket(from, to netip.AddrPort) packet {
	syn := header.TCP(make([]byte, header.TCPMinimumSize))
	syn.Encode(&header.TCPFields{SrcPort: from.Port(), DstPort: to.Port(), SeqNum: 1, DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagSyn, WindowSize: 1000})
	return packet{from.Addr(), to.Addr(), header.TCPProtocolNumber, syn}
}

func arpRequest(target netip.Addr) []byte {
	return frameOf(header.ARPProtocolNumber, []byte("\x00\x01\x08\x00\x06\x04\x00\x01\x02\x00\x00\x00\x00\x01"), guest4.AsSlice(), make([]byte, 6), target.AsSlice())
}

package usernet

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"cocoon-macos/internal/egress"
)

func TestARPIsAnsweredForOurAddressesOnly(t *testing.T) {
	g := newRawGuest(t, "none")
	g.write(arpRequest(guest4)) // an answer would make the guest give up its lease
	g.write(arpRequest(netip.MustParseAddr("10.0.2.9")))
	g.write(arpRequest(nameServer4))
	frame := g.readFrame()
	for frame.Type() != header.ARPProtocolNumber {
		frame = g.readFrame()
	}
	// A guest in the first release's saved RAM remembers this MAC.
	if mac := net.HardwareAddr(header.ARP(frame[header.EthernetMinimumSize:]).HardwareAddressSender()); mac.String() != "52:55:0a:00:02:03" {
		t.Errorf("the first answer is from %s", mac)
	}
}

func TestAFloodOfConnectionsStopsAtTheLimit(t *testing.T) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	g := newRawGuest(t, "host")
	answers := map[bool]int{} // by whether it accepts
	for port := 1; port <= maxConnections+50; port++ {
		g.write(synPacket(guestAt(port), viaGateway(listener.Addr())).frame())
		answer := header.TCP(g.read(header.TCPProtocolNumber).payload)
		for int(answer.DestinationPort()) != port { // an earlier handshake is repeated
			answer = g.read(header.TCPProtocolNumber).payload
		}
		answers[answer.Flags().Contains(header.TCPFlagSyn)]++
	}
	if answers[true] != maxConnections || answers[false] != 50 || !strings.Contains(g.log.String(), "has 1024 connections already") {
		t.Errorf("%d were accepted and %d reset; the log has %s", answers[true], answers[false], g.log)
	}
}

func TestAFloodOfDatagramsDropsTheIdlestFlow(t *testing.T) {
	server := must(net.ListenPacket("udp4", "127.0.0.1:0"))
	defer server.Close()
	g := newRawGuest(t, "host")
	sendFrom := func(port int) string {
		g.write(udpPacket(guestAt(port), viaGateway(server.LocalAddr()), []byte("x")).frame())
		_, from, err := server.ReadFrom(make([]byte, 1))
		return must(from, err).String()
	}
	busy := sendFrom(1)
	for port := 2; port < 2*maxDatagramFlows; port++ {
		sendFrom(port)
		if now := sendFrom(1); now != busy {
			t.Fatalf("the busy flow moved from %s to %s", busy, now)
		}
	}
	g.datagrams.mu.Lock()
	defer g.datagrams.mu.Unlock()
	if len(g.datagrams.flows) != maxDatagramFlows {
		t.Errorf("there are %d flows", len(g.datagrams.flows))
	}
}

func TestAGuestThatDoesNotReadCostsBoundedMemory(t *testing.T) {
	l := newLink(nil)
	for range 10_000 {
		l.send(header.IPv4ProtocolNumber, make([]byte, mtu))
	}
	if len(l.unsent) > maxUnsent || len(l.unsent) < maxUnsent-maxFrame-lengthSize {
		t.Errorf("%d bytes wait", len(l.unsent))
	}
}

func TestTheTableOfNamesIsBoundedAndSurvives(t *testing.T) {
	file := new(lockedBuffer)
	table := loadNames(file)
	for i := range 3 * maxNameEntries {
		table.add(fmt.Sprint("address", i/2), fmt.Sprint("name", i))
		table.add("busy", "kept")
		table.add("crowded", fmt.Sprint("name", i))
	}
	if lines := strings.Count(file.String(), "\n"); lines > 2*maxNameEntries {
		t.Errorf("the file has %d lines", lines)
	}
	last := fmt.Sprint("address", 3*maxNameEntries/2-1)
	for _, table := range []*nameTable{table, loadNames(file)} {
		if len(table.entries) > maxNameEntries || len(table.names) > maxNameEntries || len(table.of("crowded")) != maxNamesForAnswer {
			t.Errorf("the table has %d entries for %d answers", len(table.entries), len(table.names))
		}
		if table.of("address0") != nil || len(table.of(last)) != 2 {
			t.Errorf("the oldest answer has %q, and the newest %q", table.of("address0"), table.of(last))
		}
	}
	if table.of("busy") == nil {
		t.Error("a name in use was forgotten")
	}
}

func question(name string) dnsmessage.Message {
	return dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7, RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}
}

func record(owner string, body dnsmessage.ResourceBody) dnsmessage.Resource {
	return dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(owner), Class: dnsmessage.ClassINET}, Body: body}
}

func packed(message dnsmessage.Message) []byte { return must(message.Pack()) }

func TestALookupCarriesOnlyItsQuestionOutAndOnlyItsChainIn(t *testing.T) {
	server := must(net.ListenPacket("udp4", "127.0.0.1:0"))
	defer server.Close()
	g := newRawGuest(t, "a.test", netip.MustParseAddrPort(server.LocalAddr().String()))
	query := question("A.test.")
	query.Additionals = []dnsmessage.Resource{record("a.test.", &dnsmessage.TXTResource{TXT: []string{"secret"}})}
	g.write(udpPacket(guestAt(1), netip.AddrPortFrom(nameServer4, dnsPort), packed(query)).frame())

	buffer := make([]byte, maxQuery)
	size, from, err := server.ReadFrom(buffer)
	var answer dnsmessage.Message
	if err != nil || answer.Unpack(buffer[:size]) != nil || bytes.Contains(buffer, []byte("secret")) {
		t.Fatalf("the resolver got %q: %v", buffer[:size], err)
	}
	answer.Response = true
	answer.Answers = []dnsmessage.Resource{
		record("a.test.", &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName("cdn.test.")}),
		record("stranger.test.", &dnsmessage.AResource{A: [4]byte{11, 0, 0, 9}}),
		record("cdn.test.", &dnsmessage.AResource{A: [4]byte{11, 0, 0, 2}}),
	}
	must(server.WriteTo(packed(answer), from))

	if err := answer.Unpack(header.UDP(g.read(header.UDPProtocolNumber).payload).Payload()); err != nil || answer.ID != query.ID {
		t.Errorf("the guest got %v: %v", answer, err)
	}
	names := g.gate.names
	if got := fmt.Sprint(names.of("11.0.0.2"), names.of("cdn.test"), names.of("11.0.0.9")); got != "[cdn.test a.test] [a.test] []" {
		t.Errorf("the table has %s", got)
	}
}

func TestTheLogIsBoundedAndPrintsNoControlCodes(t *testing.T) {
	out := new(lockedBuffer)
	log := newLogWriter(out)
	synctest.Test(t, func(*testing.T) {
		for i := range 5000 {
			log.write(Entry{Outcome: Refused, Protocol: DNS, Name: fmt.Sprint("\x1b[2J\n", i/2)})
		}
	})
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	first, _ := ParseEntry(lines[0])
	last, _ := ParseEntry(lines[len(lines)-1])
	if len(lines) != maxEntriesASecond+1 || first.Destination() != `"\x1b[2J\n0"` || last.Outcome != Skipped {
		t.Errorf("the log has %d lines, from %s to %s", len(lines), first, last)
	}
}

// FuzzFrames gives a guest whose rules allow nothing any three frames. The network must go on answering.
func FuzzFrames(f *testing.F) {
	guest6 := netip.MustParseAddr("fec0::15")
	world4, world6 := netip.MustParseAddrPort("11.0.0.2:80"), netip.MustParseAddrPort("[2a00:1::2]:80")
	discover := must(dhcpv4.NewDiscovery(net.HardwareAddr{2, 0, 0, 0, 0, 1}))
	solicitation := append([]byte{byte(header.ICMPv6NeighborSolicit), 7: 0}, egress.Gateway6.AsSlice()...)
	seeds := [][]byte{
		arpRequest(egress.Gateway4),
		udpPacket(netip.MustParseAddrPort("0.0.0.0:68"), netip.MustParseAddrPort("255.255.255.255:67"), discover.ToBytes()).frame(),
		udpPacket(guestAt(1), netip.AddrPortFrom(nameServer4, dnsPort), packed(question("a.test."))).frame(),
		udpPacket(guestAt(1), world4, nil).frame(),
		udpPacket(netip.AddrPortFrom(guest6, 1), world6, nil).frame(),
		synPacket(guestAt(1), world4).frame(),
		synPacket(netip.AddrPortFrom(guest6, 1), netip.AddrPortFrom(nameServer6, dnsPort)).frame(),
		icmpPacket(guest4, world4.Addr(), []byte{byte(header.ICMPv4Echo), 7: 1}).frame(),
		icmpPacket(guest6, world6.Addr(), []byte{byte(header.ICMPv6EchoRequest), 7: 1}).frame(),
		icmpPacket(guest6, router6, []byte{byte(header.ICMPv6RouterSolicit), 7: 0}).frame(),
		icmpPacket(guest6, router6, solicitation).frame(),
	}
	for i, seed := range seeds {
		f.Add(seed, seeds[(i+1)%len(seeds)], seed[:len(seed)-1])
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		g := newRawGuest(t, "none")
		for _, frame := range [][]byte{first, second, third} {
			g.write(frame[:min(len(frame), 2*maxFrame)])
		}
		g.write(udpPacket(guestAt(4242), world4, nil).frame())
		g.read(header.ICMPv4ProtocolNumber)
		if strings.Contains(g.log.String(), `"outcome":"allowed"`) {
			t.Errorf("something was allowed: %s", g.log)
		}
	})
}

// FuzzDNS gives any message to the parsers of queries and of answers.
func FuzzDNS(f *testing.F) {
	answer := question("a.test.")
	f.Add(packed(answer))
	answer.Answers = []dnsmessage.Resource{record("a.test.", &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName("b.test.")})}
	f.Add(packed(answer))
	f.Fuzz(func(t *testing.T, message []byte) {
		if query, ok := parseQuery(message); ok && failure(query, dnsmessage.RCodeNameError) == nil {
			t.Errorf("%v has no refusal", query)
		}
		n := Network{gate: &gate{names: loadNames(new(lockedBuffer))}}
		n.remember("a.test", message)
		for _, entry := range n.gate.names.entries {
			if len(strings.Fields(entry.line())) != 2 {
				t.Errorf("the table's file would get %q", entry.line())
			}
		}
	})
}

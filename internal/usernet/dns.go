package usernet

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"cocoon-macos/internal/egress"
)

const (
	dnsPort = 53
	// maxLookups is how many lookups may be under way. A further one is dropped, and the guest asks again.
	maxLookups = 128
	// maxQuery is far above any question. A larger message is not parsed.
	maxQuery = 1024
	// maxAnswersKept is how many records of one answer enter the table of names.
	maxAnswersKept = 128
	// dnsConnectionLife bounds a TCP connection to the name server.
	dnsConnectionLife = 30 * time.Second
)

func isNameServer(to netip.AddrPort) bool {
	return to.Port() == dnsPort && (to.Addr() == nameServer4 || to.Addr() == nameServer6)
}

func (n *Network) serveDNSOverUDP(ctx context.Context, guest, server netip.AddrPort, message []byte) {
	query, ok := parseQuery(message)
	if !ok || !n.lookups.take() {
		return
	}
	go func() {
		defer n.lookups.release()
		n.send(udpPacket(server, guest, n.answer(ctx, query, UDP)))
	}()
}

func (n *Network) serveDNSOverTCP(ctx context.Context, request *tcp.ForwarderRequest) {
	if !n.lookups.take() {
		request.Complete(true)
		return
	}
	defer n.lookups.release()
	guest, ok := accept(request)
	if !ok {
		return
	}
	defer guest.release()
	_ = guest.SetDeadline(time.Now().Add(dnsConnectionLife))
	messages := datagramStream{guest}
	buffer := make([]byte, maxQuery)
	for {
		size, err := messages.Read(buffer)
		query, ok := parseQuery(buffer[:size])
		if err != nil || !ok {
			return
		}
		if _, err := messages.Write(n.answer(ctx, query, TCP)); err != nil {
			return
		}
	}
}

// parseQuery returns a query that holds only the guest's one question, and how large an answer it takes.
// Any other record of the guest's stays behind.
func parseQuery(message []byte) (query dnsmessage.Message, ok bool) {
	var given dnsmessage.Message
	if len(message) > maxQuery || given.Unpack(message) != nil || given.Response || given.OpCode != 0 || len(given.Questions) != 1 {
		return query, false
	}
	query.Header = dnsmessage.Header{
		ID: given.ID, RecursionDesired: given.RecursionDesired, AuthenticData: given.AuthenticData, CheckingDisabled: given.CheckingDisabled,
	}
	query.Questions = given.Questions
	isEDNS := func(record dnsmessage.Resource) bool { return record.Header.Type == dnsmessage.TypeOPT }
	if i := slices.IndexFunc(given.Additionals, isEDNS); i >= 0 {
		theirs := given.Additionals[i].Header
		var ours dnsmessage.ResourceHeader
		_ = ours.SetEDNS0(min(int(theirs.Class), maxUDPAnswer), dnsmessage.RCodeSuccess, theirs.DNSSECAllowed()) // never fails
		query.Additionals = []dnsmessage.Resource{{Header: ours, Body: &dnsmessage.OPTResource{}}}
	}
	return query, true
}

// answer returns the answer of the host's resolver, if the rules let the guest ask.
func (n *Network) answer(ctx context.Context, query dnsmessage.Message, transport Protocol) []byte {
	name := plainName(query.Questions[0].Name)
	if !n.gate.admitLookup(name) {
		return failure(query, dnsmessage.RCodeNameError)
	}
	answer, err := ask(ctx, n.nameServers(), transport, query)
	if err != nil {
		return failure(query, dnsmessage.RCodeServerFailure)
	}
	n.remember(name, answer) // before the guest can act on it
	return answer
}

// plainName returns a name as rules have it. DNS ignores the case of ASCII letters, and of no others.
func plainName(name dnsmessage.Name) string {
	text := []byte(strings.TrimSuffix(name.String(), "."))
	for i, char := range text {
		if 'A' <= char && char <= 'Z' {
			text[i] += 'a' - 'A'
		}
	}
	return string(text)
}

// failure returns an answer with no records. The guest may cache it for a second only, since the rules can change.
func failure(query dnsmessage.Message, code dnsmessage.RCode) []byte {
	root := dnsmessage.MustNewName(".")
	answer := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true, RCode: code},
		Questions: query.Questions,
		Authorities: []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: root, Class: dnsmessage.ClassINET, TTL: 1},
			Body:   &dnsmessage.SOAResource{NS: root, MBox: root, MinTTL: 1},
		}},
	}
	message, _ := answer.Pack() // the question was unpacked, so it packs
	return message
}

// remember enters the addresses of an answer in the table, under the name that was asked and each alias on the way.
// It enters the aliases too, since macOS follows one with a lookup of its own.
func (n *Network) remember(asked string, answer []byte) {
	var parser dnsmessage.Parser
	if _, err := parser.Start(answer); err != nil || parser.SkipAllQuestions() != nil || !egress.IsName(asked) {
		return
	}
	table := n.gate.names
	chain := []string{asked}
	origins := append(table.of(asked), asked)
	for range maxAnswersKept {
		record, err := parser.Answer()
		if err != nil {
			return
		}
		if !slices.Contains(chain, plainName(record.Header.Name)) {
			continue
		}
		var found string
		names := slices.Concat(chain[1:], origins) // what the guest asked for comes last, so the log shows that
		switch body := record.Body.(type) {
		case *dnsmessage.AResource:
			found = netip.AddrFrom4(body.A).String()
		case *dnsmessage.AAAAResource:
			found = netip.AddrFrom16(body.AAAA).String()
		case *dnsmessage.CNAMEResource:
			found = plainName(body.CNAME)
			if !egress.IsName(found) {
				return
			}
			chain = append(chain, found)
		default:
			continue
		}
		for _, name := range names {
			table.add(found, name)
		}
	}
}

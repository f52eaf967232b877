package usernet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"cocoon-macos/internal/egress"
)

// Protocol is the kind of a flow, or DNS for a lookup.
type Protocol string

// The protocols.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	Ping Protocol = "ping"
	DNS  Protocol = "dns"
)

// Rules say where the guest may connect.
type Rules struct {
	Policy  egress.Policy `json:"policy"`
	Offline bool          `json:"offline,omitempty"` // nothing leaves, whatever the policy says
}

var offline = egress.Verdict{Reason: "the VM is offline"}

// gate is the one way out. Every flow and every lookup passes it, and it logs them.
type gate struct {
	names    *nameTable
	isOnHost func(netip.Addr) bool
	log      *logWriter

	mu          sync.Mutex
	rules       Rules
	flows       map[*flow]struct{}
	connections int // how many of the flows are TCP
}

// flow is a TCP connection, or an exchange of datagrams, that the gate has let through.
type flow struct {
	protocol Protocol
	to       netip.AddrPort
	names    []string // as they were when it began; the table may have forgotten them since
	cut      context.CancelFunc
}

func newGate(rules Rules, around surroundings) *gate {
	return &gate{names: around.names, isOnHost: around.isOnHost, log: newLogWriter(around.log), rules: rules, flows: map[*flow]struct{}{}}
}

// admit lets a new flow through, if the rules allow it. The flow's context ends when they no longer do.
// The caller calls leave when the flow has ended.
func (g *gate) admit(ctx context.Context, protocol Protocol, to netip.AddrPort) (flowContext context.Context, leave func(), ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := &flow{protocol: protocol, to: to}
	verdict := g.decide(f)
	if verdict.Allowed && protocol == TCP && g.connections >= maxConnections {
		verdict = egress.Verdict{Reason: fmt.Sprintf("the guest has %d connections already", maxConnections)}
	}
	g.log.write(f.entry(verdict))
	if !verdict.Allowed {
		return nil, nil, false
	}
	flowContext, f.cut = context.WithCancel(ctx)
	g.flows[f] = struct{}{}
	if protocol == TCP {
		g.connections++
	}
	return flowContext, func() { g.remove(f) }, true
}

func (g *gate) remove(f *flow) {
	f.cut()
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flows, f)
	if f.protocol == TCP {
		g.connections--
	}
}

// decide applies the rules to a flow, after bringing its names up to date.
func (g *gate) decide(f *flow) egress.Verdict {
	for _, name := range g.names.of(f.to.Addr().String()) {
		if !slices.Contains(f.names, name) {
			f.names = append(f.names, name)
		}
	}
	if g.rules.Offline {
		return offline
	}
	to := egress.Destination{Addr: f.to.Addr(), Port: f.to.Port(), Names: f.names}
	if g.rules.Policy.Mode != egress.Open { // the answer costs a call to the kernel
		to.OnHost = g.isOnHost(egress.FinalAddress(to.Addr))
	}
	return g.rules.Policy.Decide(to)
}

func (f *flow) entry(verdict egress.Verdict) Entry {
	entry := Entry{Outcome: outcomeOf(verdict), Protocol: f.protocol, Addr: f.to.Addr(), Port: f.to.Port(), Reason: verdict.Reason, Remedy: verdict.Remedy}
	if len(f.names) > 0 {
		entry.Name = f.names[len(f.names)-1]
	}
	return entry
}

// admitLookup reports whether the guest may look up a name. Only a refusal is logged: a flow that follows says more.
func (g *gate) admitLookup(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	verdict := offline
	if !g.rules.Offline {
		verdict = g.rules.Policy.DecideLookup(name, g.names.of(name))
	}
	if !verdict.Allowed {
		g.log.write(Entry{Outcome: Refused, Protocol: DNS, Name: name, Reason: verdict.Reason, Remedy: verdict.Remedy})
	}
	return verdict.Allowed
}

// setRules replaces the rules, and cuts the flows that the new ones do not allow.
func (g *gate) setRules(rules Rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rules = rules
	g.log.forget()
	for f := range g.flows {
		if verdict := g.decide(f); !verdict.Allowed {
			f.cut()
			entry := f.entry(verdict)
			entry.Outcome = Cut
			g.log.write(entry)
		}
	}
}

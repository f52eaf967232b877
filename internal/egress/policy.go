// Package egress decides where a user-mode guest may connect. It is pure: it opens no socket and reads no file.
// docs/egress.md describes the rules for users.
package egress

import (
	"net/netip"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
)

// Mode says what happens to a destination that no rule names.
type Mode string

// The modes, from the widest to the narrowest.
const (
	Open   Mode = "open"
	Public Mode = "public" // the Internet, but not the host or its networks
	None   Mode = "none"
)

// ParseMode reads a mode in any case.
func ParseMode(text string) (Mode, error) {
	mode := Mode(strings.ToLower(strings.TrimSpace(text)))
	if mode != Open && mode != Public && mode != None {
		return "", fault.Invalid.Errorf("%.80q is not open, public or none", text)
	}
	return mode, nil
}

// MaxRules is how many rules each list of a policy may have.
const MaxRules = 4096

// Policy is where a guest may connect. The zero Policy allows nothing.
type Policy struct {
	Mode  Mode   `json:"mode"`
	Allow []Rule `json:"allow,omitempty"`
	Deny  []Rule `json:"deny,omitempty"`
}

// Destination is where a guest wants to connect, with all that is known about it.
type Destination struct {
	Addr   netip.Addr
	Port   uint16   // 0 for ping
	Names  []string // those that this guest resolved to Addr, the latest last
	OnHost bool     // Addr is one of the host's own addresses
}

// Verdict is a policy's answer.
type Verdict struct {
	Allowed bool
	Reason  string // for the log
	// Remedy is the narrowest rule that would allow what was refused. It is empty if no rule would.
	Remedy string
}

// Decide says whether a flow may go to a destination. A rule that denies wins over all else.
func (p Policy) Decide(to Destination) Verdict {
	if !isDialable(to.Addr) {
		return Verdict{Reason: "no guest can reach such an address"}
	}
	for _, rule := range p.Deny {
		if rule.denies(to) {
			return Verdict{Reason: "denied by " + rule.String()}
		}
	}
	if p.Mode == Open {
		return Verdict{Allowed: true, Reason: "egress is open"}
	}
	public := !to.OnHost && isPublic(to.Addr)
	if p.Mode == Public && public {
		return Verdict{Allowed: true, Reason: "a public address"}
	}
	for _, rule := range p.Allow {
		if rule.allows(to, public) {
			return Verdict{Allowed: true, Reason: "allowed by " + rule.String()}
		}
	}
	return refusal(to, public)
}

func (r Rule) denies(to Destination) bool {
	if !r.matchesPort(to.Port) {
		return false
	}
	if r.host {
		return IsGateway(to.Addr)
	}
	return r.addresses.Contains(to.Addr) || r.addresses.Contains(FinalAddress(to.Addr)) || slices.ContainsFunc(to.Names, r.matchesName)
}

// allows is stricter than denies. Only the rule host opens the host's loopback. A name opens only
// public addresses, since whoever owns the name chooses what it resolves to.
func (r Rule) allows(to Destination, public bool) bool {
	if !r.matchesPort(to.Port) {
		return false
	}
	if IsGateway(to.Addr) {
		return r.host
	}
	return r.addresses.Contains(to.Addr) || public && slices.ContainsFunc(to.Names, r.matchesName)
}

// refusal explains why a destination that no rule names is refused.
func refusal(to Destination, public bool) Verdict {
	reason := "no rule allows it"
	remedy := Rule{addresses: netip.PrefixFrom(to.Addr, to.Addr.BitLen()), port: to.Port}
	switch {
	case IsGateway(to.Addr):
		reason = "the host's loopback"
		remedy = Rule{host: true, port: to.Port}
	case to.OnHost:
		reason = "an address of the host"
	case !public:
		reason = "not a public address"
	case len(to.Names) > 0 && isRuleName(to.Names[len(to.Names)-1]):
		remedy = Rule{name: to.Names[len(to.Names)-1], port: to.Port}
	}
	return Verdict{Reason: reason, Remedy: remedy.String()}
}

// DecideLookup says whether a name may be looked up. aliases are the names whose answers led this guest to it.
func (p Policy) DecideLookup(name string, aliases []string) Verdict {
	names := append(slices.Clip(aliases), name)
	matches := func(rule Rule) bool { return slices.ContainsFunc(names, rule.matchesName) }
	for _, rule := range p.Deny {
		if rule.port == 0 && rule.matchesName(name) { // with a port, the name's other ports still need its address
			return Verdict{Reason: "denied by " + rule.String()}
		}
	}
	if p.Mode == Open || p.Mode == Public {
		return Verdict{Allowed: true}
	}
	if !IsName(name) { // such a name could carry anything to the resolver
		return Verdict{Reason: "not a host's name"}
	}
	if slices.ContainsFunc(p.Allow, matches) {
		return Verdict{Allowed: true}
	}
	if !isRuleName(name) {
		return Verdict{Reason: "no rule allows it"}
	}
	return Verdict{Reason: "no rule allows it", Remedy: name}
}

// isRuleName reports whether a name, given as a rule, means that name. The guest chooses what it looks up,
// and a lookup of "host" must not end in the advice to open the host's loopback.
func isRuleName(name string) bool {
	rule, err := ParseRule(name)
	return err == nil && rule.name == name
}

package egress

import (
	"fmt"
	"net/netip"
	"slices"
)

// WiderError names the mode or the rule by which a request passes the offer.
type WiderError struct {
	Mode    Mode
	Rule    string
	Offered Mode
}

func (e WiderError) Error() string {
	if e.Rule != "" {
		return fmt.Sprintf("the rule %s allows more than egress %s and the offered rules do", e.Rule, e.Offered)
	}
	return fmt.Sprintf("egress %s is wider than %s", e.Mode, e.Offered)
}

// Narrow returns the policy for a tenant who asks for request, of whom p is the most that is offered.
// A request without a mode keeps the offer, unless it has rules that allow. Narrow refuses a
// request that would allow anything that p refuses on a host with these addresses.
func (p Policy) Narrow(request Policy, hostAddresses []netip.Addr) (Policy, error) {
	narrowed := Policy{Mode: request.Mode, Allow: request.Allow, Deny: slices.Concat(p.Deny, request.Deny)}
	switch {
	case request.Mode != "":
	case len(request.Allow) > 0:
		narrowed.Mode = None
	default:
		narrowed.Mode = p.Mode
		narrowed.Allow = p.Allow
	}
	widestFirst := []Mode{Open, Public, None}
	if slices.Index(widestFirst, narrowed.Mode) < slices.Index(widestFirst, p.Mode) {
		return Policy{}, WiderError{Mode: narrowed.Mode, Offered: p.Mode}
	}
	for _, rule := range request.Allow {
		if !p.offers(rule, hostAddresses) {
			return Policy{}, WiderError{Rule: rule.String(), Offered: p.Mode}
		}
	}
	return narrowed, nil
}

// offers reports whether p, apart from its denials, allows all that a rule would.
func (p Policy) offers(rule Rule, hostAddresses []netip.Addr) bool {
	switch {
	case p.Mode == Open:
		return true
	case p.Mode == Public && rule.name != "": // a name opens only public addresses
		return true
	case p.Mode == Public && rule.addresses.IsValid() && allPublic(rule.addresses) && !slices.ContainsFunc(hostAddresses, rule.addresses.Contains):
		return true
	}
	return slices.ContainsFunc(p.Allow, func(offered Rule) bool { return offered.includes(rule) })
}

// includes reports whether r names every destination that other does.
func (r Rule) includes(other Rule) bool {
	switch {
	case !r.matchesPort(other.port):
		return false
	case other.host:
		return r.host
	case other.subdomains:
		return r.subdomains && (r.name == other.name || r.matchesName(other.name))
	case other.name != "":
		return r.matchesName(other.name)
	}
	return includes(r.addresses, other.addresses)
}

package egress

import (
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/net/idna"

	"cocoon-macos/internal/fault"
)

// Rule names destinations: a name, the names under one, a range of addresses, or the host's loopback.
type Rule struct {
	name       string
	subdomains bool // the rule is for the names under name, and not for name itself
	addresses  netip.Prefix
	host       bool
	port       uint16 // 0 is every port, and ping
}

const (
	hostWord      = "host"
	maxNameLength = 253
	ruleForms     = "NAME, *.NAME, ADDR, ADDR/BITS or host, each with an optional :PORT"
)

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
})

// IsName reports whether a rule could hold this name, which is in lower case and has no final dot.
func IsName(name string) bool {
	lastLabel := name[strings.LastIndexByte(name, '.')+1:]
	mistypedAddress := strings.Trim(lastLabel, "0123456789") == ""
	return len(name) <= maxNameLength && namePattern().MatchString(name) && !mistypedAddress
}

// ParseRules reads a list of rules. One text may hold several, with commas or spaces between them.
// The word "none" adds no rule.
func ParseRules(texts []string) (rules []Rule, err error) {
	separates := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for _, text := range texts {
		words := strings.FieldsFunc(text, separates)
		if len(words) == 0 { // from a script's empty variable, which must not lift a limit unseen
			return nil, fault.Invalid.Errorf("a rule is empty; write %s, or none for no rules", ruleForms)
		}
		for _, word := range words {
			if strings.EqualFold(word, string(None)) {
				continue
			}
			rule, err := ParseRule(word)
			if err != nil {
				return nil, err
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// ParseRule reads NAME, *.NAME, ADDR, ADDR/BITS or host, with an optional :PORT.
func ParseRule(text string) (Rule, error) {
	if strings.Contains(text, "://") {
		return Rule{}, errURL(text)
	}
	target, portText, hasPort := cutPort(strings.ToLower(text))
	rule, problem := parseTarget(target)
	if problem == "" && hasPort {
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || port == 0 {
			problem = "a port is one number from 1 to 65535"
		}
		rule.port = uint16(port)
	}
	if problem != "" {
		return Rule{}, fault.Invalid.Errorf("%.300q is not a rule; %s", text, problem)
	}
	return rule, nil
}

// errURL offers the rule that a pasted URL stands for. It does not take that rule, which is wider than the URL's path.
func errURL(text string) error {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return fault.Invalid.Errorf("%.300q is not a rule; write %s", text, ruleForms)
	}
	rule := address.Host
	if port, known := map[string]string{"http": "80", "https": "443", "ssh": "22"}[address.Scheme]; known && address.Port() == "" {
		rule += ":" + port
	}
	return fault.Invalid.Errorf("%.300q is a URL, and a rule sees no scheme or path; write %s", address.Redacted(), rule)
}

// cutPort splits off a final :PORT. An IPv6 address needs brackets before one, unless it has /BITS.
func cutPort(text string) (target, port string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	bareIPv6 := strings.Count(text, ":") > 1 && !strings.ContainsAny(text[:colon], "]/")
	if colon < 0 || bareIPv6 {
		return text, "", false
	}
	return text[:colon], text[colon+1:], true
}

// parseTarget returns a rule for every port, or what is wrong with the text.
func parseTarget(text string) (rule Rule, problem string) {
	const useHost = "the guest's own loopback needs none, and the host's is called host"
	if addresses, ok := parseRange(text); ok {
		switch {
		case addresses.IsSingleIP() && IsGateway(addresses.Addr()):
			return Rule{host: true}, ""
		case addresses.Addr().IsLoopback():
			return Rule{}, useHost
		}
		return Rule{addresses: addresses}, ""
	}
	name, subdomains := strings.CutPrefix(strings.TrimSuffix(text, "."), "*.")
	if ascii, err := idna.Lookup.ToASCII(name); err == nil { // it refuses underscores, which DNS allows
		name = ascii
	}
	switch {
	case text == hostWord:
		return Rule{host: true}, ""
	case name == "localhost":
		return Rule{}, useHost
	case strings.Contains(name, "*"), strings.HasPrefix(name, "."):
		return Rule{}, "a wildcard is written *.NAME"
	case !IsName(name), name == hostWord && !subdomains, name == string(None) && !subdomains:
		return Rule{}, "write " + ruleForms
	}
	return Rule{name: name, subdomains: subdomains}, ""
}

// parseRange reads ADDR or ADDR/BITS, with or without brackets.
func parseRange(text string) (netip.Prefix, bool) {
	if strings.HasPrefix(text, "[") {
		text = strings.Replace(text[1:], "]", "", 1)
	}
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	const mappedBits = 96
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix.Masked(), err == nil
}

// String returns the rule as ParseRule reads it.
func (r Rule) String() string {
	var text string
	switch {
	case r.host:
		text = hostWord
	case r.subdomains:
		text = "*." + r.name
	case r.name != "":
		text = r.name
	case r.addresses.IsSingleIP():
		text = r.addresses.Addr().String()
	default:
		text = r.addresses.String()
	}
	if r.port == 0 {
		return text
	}
	if strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	return text + ":" + strconv.Itoa(int(r.port))
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

func (r Rule) matchesPort(port uint16) bool { return r.port == 0 || r.port == port }

func (r Rule) matchesName(name string) bool {
	if !r.subdomains {
		return r.name != "" && name == r.name
	}
	subdomain, found := strings.CutSuffix(name, r.name)
	return found && strings.HasSuffix(subdomain, ".")
}

// OpensOnlyPublic reports whether allowing the rule can open nothing but public addresses, as is true of a name.
func (r Rule) OpensOnlyPublic() bool { return r.name != "" }

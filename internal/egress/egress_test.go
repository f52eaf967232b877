package egress

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// Nothing in this file opens a socket. That is why the special ranges are tested here, and only here.

func rules(t testing.TB, text string) []Rule {
	t.Helper()
	if text == "" {
		return nil
	}
	list, err := ParseRules([]string{text})
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func to(address string, names ...string) Destination {
	at := netip.MustParseAddrPort(address)
	return Destination{Addr: at.Addr(), Port: at.Port(), Names: names}
}

func TestRulesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"GitHub.COM.":             "github.com",
		"*.Example.com:443":       "*.example.com:443",
		"bücher.example":          "xn--bcher-kva.example",
		"_ldap._tcp.corp":         "_ldap._tcp.corp",
		"nexus":                   "nexus",
		"HOST:3128":               "host:3128",
		"10.0.2.2:80":             "host:80",
		"[fec0::2]":               "host",
		"10.1.2.3/8":              "10.0.0.0/8",
		"10.1.2.3/32:22":          "10.1.2.3:22",
		"2001:DB8::1":             "2001:db8::1",
		"[2001:db8::1]:443":       "[2001:db8::1]:443",
		"2001:db8::/32:443":       "[2001:db8::/32]:443",
		"[2001:db8::]/32":         "2001:db8::/32",
		"::ffff:10.0.0.0/104":     "10.0.0.0/8",
		"0.0.0.0/0:53":            "0.0.0.0/0:53",
		"a.com, b.com:1\r\n none": "a.com b.com:1",
	} {
		var got []string
		for _, rule := range rules(t, typed) {
			got = append(got, rule.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q is read as %q, want %q", typed, got, want)
		}
	}
}

func TestBadRulesNameTheirCause(t *testing.T) {
	for typed, cause := range map[string]string{
		"":                         "a rule is empty",
		"*":                        "a wildcard is written *.NAME",
		".example.com":             "a wildcard is written *.NAME",
		"a.*.com":                  "a wildcard is written *.NAME",
		"10.0.0.256":               "write NAME",
		"10.0.0.0/33":              "write NAME",
		"a.com/path":               "write NAME",
		"fe80::1%eth0":             "write NAME",
		"a.com:":                   "a port is one number",
		"a.com:0":                  "a port is one number",
		"a.com:80-90":              "a port is one number",
		"a.com:65536":              "a port is one number",
		"localhost:80":             "the host's is called host",
		"127.0.0.0/8":              "the host's is called host",
		"https://me:secret@a.com/": "write a.com:443",
		strings.Repeat("a.", 200):  "write NAME",
	} {
		_, err := ParseRules([]string{typed})
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", typed, err, cause)
		}
	}
}

func FuzzRule(f *testing.F) {
	for _, seed := range []string{"a.com", "*.a.com:1", "[::2]:3", "10.0.0.0/8:9", "host.", "none:1", "ａ.com。", "::ffff:0:0/90"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRules([]string{rule.String()}); err != nil || !slices.Equal(again, []Rule{rule}) {
			t.Errorf("%q is stored as %q, which is read as %v: %v", text, rule, again, err)
		}
	})
}

func TestPublicRefusesEverySpecialRange(t *testing.T) {
	public := Policy{Mode: Public, Allow: rules(t, "rebound.example")}
	for text := range strings.FieldsSeq(`
		10.0.2.2 10.255.255.255 100.64.0.0 100.127.255.255 168.63.129.16 169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192
		192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 240.0.0.1
		fec0::2 fc00::1 fd00:ec2::254 ::a00:1 64:ff9b::a9fe:a9fe 64:ff9b::7f00:1 64:ff9b:1::1 100::1 2001::1 2001:2::1 2001:db8::1 2002:a00:1::1 3fff::1 5f00::1`) {
		addr := netip.MustParseAddr(text)
		if public.Decide(Destination{Addr: addr, Port: 80, Names: []string{"rebound.example"}}).Allowed {
			t.Errorf("public allows %s", addr)
		}
		if !(Policy{Mode: Open}).Decide(Destination{Addr: addr, Port: 80}).Allowed {
			t.Errorf("open refuses %s", addr)
		}
	}
	for text := range strings.FieldsSeq("1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2001:200::1 2606:4700::1 64:ff9b::101:101") {
		if !public.Decide(Destination{Addr: netip.MustParseAddr(text), Port: 80}).Allowed {
			t.Errorf("public refuses %s", text)
		}
	}
}

func TestNoPolicyOpensAnotherWayToTheLoopback(t *testing.T) {
	widest := Policy{Mode: Open, Allow: rules(t, "0.0.0.0/0 ::/0")}
	for text := range strings.FieldsSeq("0.0.0.0 0.1.2.3 127.0.0.1 127.9.9.9 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:1.1.1.1 fe80::1 ff02::1") {
		if widest.Decide(Destination{Addr: netip.MustParseAddr(text), Port: 80}).Allowed {
			t.Errorf("%s is allowed", text)
		}
	}
}

func TestDecide(t *testing.T) {
	onHost := to("8.8.8.8:80", "a.com")
	onHost.OnHost = true
	for _, c := range []struct {
		mode        Mode
		allow, deny string
		to          Destination
		want        string // "allowed", or the remedy
	}{
		{"", "", "", to("8.8.8.8:80"), "8.8.8.8:80"},
		{None, "a.com", "", to("8.8.8.8:80", "a.com", "b.com"), "allowed"},
		{None, "a.com", "", to("8.8.8.8:80", "b.com", "www.a.com"), "www.a.com:80"},
		{None, "a.com", "", to("8.8.8.8:80", "host"), "8.8.8.8:80"},
		{None, "a.com:443", "", to("8.8.8.8:0", "a.com"), "a.com"},
		{None, "*.a.com", "", to("8.8.8.8:80", "x.y.a.com"), "allowed"},
		{None, "*.a.com", "", to("8.8.8.8:80", "a.com", "evila.com"), "evila.com:80"},
		{None, "a.com", "", to("10.1.1.1:80", "a.com"), "10.1.1.1:80"},
		{None, "a.com 10.1.0.0/16", "", to("10.1.1.1:80", "a.com"), "allowed"},
		{Public, "a.com", "", onHost, "8.8.8.8:80"},
		{Public, "8.8.8.8:80", "", onHost, "allowed"},
		{None, "0.0.0.0/0 a.com", "", to("10.0.2.2:80", "a.com"), "host:80"},
		{None, "host:80", "", to("[fec0::2]:80"), "allowed"},
		{Open, "a.com", "8.0.0.0/8", to("8.8.8.8:80", "a.com"), ""},
		{Open, "", "8.0.0.0/8", to("[64:ff9b::808:808]:80"), ""},
		{None, "a.com", "b.com", to("8.8.8.8:80", "a.com", "b.com"), ""},
		{Open, "", "host", to("[fec0::2]:80"), ""},
		{Open, "", "a.com:25", to("8.8.8.8:80", "a.com"), "allowed"},
	} {
		policy := Policy{c.mode, rules(t, c.allow), rules(t, c.deny)}
		verdict := policy.Decide(c.to)
		got := verdict.Remedy
		if verdict.Allowed {
			got = "allowed"
		}
		if got != c.want {
			t.Errorf("%v, to %v: got %+v, want %q", policy, c.to, verdict, c.want)
		}
		policy.Allow = append(policy.Allow, rules(t, verdict.Remedy)...)
		if verdict.Remedy != "" && !policy.Decide(c.to).Allowed {
			t.Errorf("the remedy %s does not allow %v", verdict.Remedy, c.to)
		}
	}
}

func TestDecideLookup(t *testing.T) {
	closed := Policy{None, rules(t, "a.com:443 *.b.com 8.8.8.8"), rules(t, "x.b.com y.b.com:25")}
	for name, want := range map[string]bool{"a.com": true, "www.a.com": false, "w.b.com": true, "x.b.com": false, "y.b.com": true, "a\x00.b.com": false, "": false} {
		if got := closed.DecideLookup(name, nil).Allowed; got != want {
			t.Errorf("the lookup of %q is allowed: %t", name, got)
		}
	}
	for name, want := range map[string]string{"c.com": "c.com", "host": "", "none": "", "localhost": ""} {
		if got := closed.DecideLookup(name, nil).Remedy; got != want {
			t.Errorf("the remedy for a lookup of %q is %q", name, got)
		}
	}
	if !closed.DecideLookup("cdn.net", []string{"a.com"}).Allowed || closed.DecideLookup("x.b.com", []string{"a.com"}).Allowed {
		t.Error("an alias of an allowed name must be allowed, unless it is denied")
	}
}

func TestNarrowingNeverAllowsMore(t *testing.T) {
	host := netip.MustParseAddr("8.8.8.1")
	all := rules(t, "host host:80 a.com a.com:80 *.a.com *.x.a.com x.a.com *.com 8.8.8.0/24 8.8.8.8 8.8.8.8:80 9.0.0.0/8 10.0.0.0/8 10.1.0.0/16 0.0.0.0/0 ::/0 2a00::/16")
	var destinations []Destination
	for addr := range strings.FieldsSeq("10.0.2.2 10.1.1.1 10.2.2.2 8.8.8.1 8.8.8.8 9.9.9.9 2a00::1 fd00::1") {
		for _, name := range []string{"a.com", "x.a.com", "y.x.a.com", "b.com", "b.org"} {
			addr := netip.MustParseAddr(addr)
			destinations = append(destinations, Destination{addr, 80, []string{name}, addr == host}, Destination{addr, 81, []string{name}, addr == host})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	some := func() (chosen []Rule) {
		for range random.IntN(3) {
			chosen = append(chosen, all[random.IntN(len(all))])
		}
		return chosen
	}
	modes := []Mode{Open, Public, None, ""}
	accepted := 0
	for range 3000 {
		offer := Policy{modes[random.IntN(3)], some(), some()}
		request := Policy{modes[random.IntN(4)], some(), some()}
		narrowed, err := offer.Narrow(request, []netip.Addr{host})
		if err != nil {
			continue
		}
		accepted++
		for _, d := range destinations {
			if narrowed.Decide(d).Allowed && !offer.Decide(d).Allowed {
				t.Fatalf("%v, asked for %v, gives %v, which allows %v", offer, request, narrowed, d)
			}
		}
	}
	if accepted < 1000 {
		t.Errorf("only %d requests were accepted", accepted)
	}
}

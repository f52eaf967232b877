package network

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// What the probe prints when it is turned away.
const (
	refused   = "connection refused"
	wasReset  = "connection reset by peer"
	noAddress = "no such host"
)

// online is a site whose guest "mac" has the probe, and an Internet with servers that greet.
type online struct {
	site
	internet lab.Internet
}

func newInternet(t *testing.T) online {
	t.Helper()
	t.Parallel()
	internet := lab.NewInternet(t)
	internet.World.Greet(lab.WebAddress+":80", "web")
	internet.World.Greet(lab.WebAddress+":81", "web")
	internet.World.Greet(lab.OtherAddress+":80", "other")
	internet.World.Greet("["+lab.Web6Address+"]:80", "six")
	internet.Host.Greet(lab.HostAddress+":80", "own")
	internet.Host.Greet("127.0.0.1:80", "loopback")
	internet.Host.Greet("[::1]:80", "loopback")
	return online{site{Host: internet.Host.Host(), machine: internet.Host}, internet}
}

func newOnline(t *testing.T, flags ...string) online {
	t.Helper()
	o := newInternet(t)
	o.WarmClone("mac", flags...)
	lab.InstallProbe(o.Host, "mac")
	return o
}

func (o online) in(t *testing.T) online { return online{o.site.in(t), o.internet} }

// gets has a guest try each address, and compares what it heard with the word after that address.
func (o online) gets(vm, protocol string, addressesAndWords ...string) {
	o.TB.Helper()
	var addresses, want []string
	for pair := range slices.Chunk(addressesAndWords, 2) {
		addresses = append(addresses, pair[0])
		want = append(want, pair[1])
	}
	got := strings.Split(o.OK(slices.Concat([]string{"vm", "exec", vm, "--", lab.Probe, protocol}, addresses)...), "\n")
	if !slices.Equal(got, want) {
		o.TB.Errorf("over %s, from %q the guest heard\n%q, want\n%q", protocol, addresses, got, want)
	}
}

func (o online) set(flags ...string) {
	o.TB.Helper()
	o.OK(append([]string{"vm", "set", "mac"}, flags...)...)
}

func (o online) logHas(lines ...string) {
	o.TB.Helper()
	log := o.OK("vm", "logs", "mac", "--net")
	for _, line := range lines {
		if !strings.Contains(log, line) {
			o.TB.Errorf("the network's log lacks %q:\n%s", line, log)
		}
	}
}

// hold opens a connection from the guest, and returns a function that waits to hear how it ended.
func (o online) hold(address string) (ended func() string) {
	o.TB.Helper()
	cmd := o.Command("vm", "exec", "mac", "--", lab.Probe, "hold", address)
	lines := bufio.NewReader(harness.Must[io.ReadCloser](o.TB)(cmd.StdoutPipe()))
	running := o.Start(cmd)
	harness.Must[string](o.TB)(lines.ReadString('\n'))
	return func() string {
		rest := harness.Must[[]byte](o.TB)(io.ReadAll(lines))
		running.Result()
		return strings.TrimSpace(string(rest))
	}
}

func (o online) pings(address string) bool {
	return o.Run("vm", "exec", "--sudo", "mac", "--", "ping", "-c", "1", "-W", "5", address).Code == 0
}

func TestEgress(t *testing.T) {
	all := newOnline(t)
	step := func(name string, flags []string, check func(o online)) {
		t.Run(name, func(t *testing.T) {
			o := all.in(t)
			o.set("--egress", "open", "--allow", "none", "--deny", "none")
			if len(flags) > 0 {
				o.set(flags...)
			}
			check(o)
		})
	}
	const six = "[" + lab.Web6Address + "]:80"

	step("open reaches everything", nil, func(o online) {
		for _, protocol := range []string{"tcp", "udp"} {
			o.gets("mac", protocol, "web.test:80", "web", "six.test:80", "six", "own.test:80", "own",
				"10.0.2.2:80", "loopback", "[fec0::2]:80", "loopback", "web.test:9", refused, "missing.test:80", noAddress)
		}
		o.machine.Shell("sysctl -qw net.ipv4.ping_group_range='0 0'")
		for _, address := range []string{"10.0.2.2", lab.WebAddress, lab.Web6Address} {
			if !o.pings(address) {
				o.TB.Errorf("the guest cannot ping %s", address)
			}
		}
		o.logHas("allowed tcp  web.test:80 (11.0.0.2): egress is open", "allowed ping")
	})

	step("public leaves out the host", []string{"--egress", "public"}, func(o online) {
		for _, protocol := range []string{"tcp", "udp"} {
			o.gets("mac", protocol, "web.test:80", "web", six, "six", "own.test:80", refused, "[2a00:1::1]:80", refused,
				"10.0.2.2:80", refused, "[fec0::2]:80", refused)
		}
		o.set("--allow", "host:80", "--allow", "own.test")
		o.gets("mac", "tcp", "10.0.2.2:80", "loopback", "own.test:80", refused, "other.test:80", "other")
		o.logHas("refused tcp  own.test:80 (11.0.0.1): an address of the host", "refused udp  10.0.2.2:80: the host's loopback")
	})

	step("allow alone refuses all else", []string{"--allow", "web.test:80,*.wild.test:81"}, func(o online) {
		o.gets("mac", "tcp", "web.test:80", "web", "web.test:82", refused, "a.b.wild.test:81", "web", "wild.test:81", noAddress,
			"secret.other.test:80", noAddress, lab.OtherAddress+":80", refused, "11.0.0.53:53", refused)
		if strings.Contains(o.internet.Queries(), "secret") {
			o.TB.Error("a name that no rule allows was looked up")
		}
		if o.pings(lab.OtherAddress) {
			o.TB.Error("the guest can ping an address that no rule allows")
		}
		o.logHas("allowed by web.test:80", "refused dns  secret.other.test: no rule allows it")
		o.set("--allow", "none")
		if vm := o.Inspect("mac"); vm.Egress != "none" {
			o.TB.Errorf("without its rules the VM's egress is %s", vm.Egress)
		}
	})

	step("a name admits what an alias leads to", []string{"--allow", "alias.test"}, func(o online) {
		o.gets("mac", "tcp", "alias.test:80", "other", "other.test:80", "other", "web.test:80", noAddress)
	})

	step("deny wins", []string{"--egress", "open", "--allow", "11.0.0.0/24", "--deny", "web.test:81", "--deny", "six.test", "--deny", lab.OtherAddress}, func(o online) {
		o.gets("mac", "tcp", "web.test:80", "web", "web.test:81", refused, "six.test:80", noAddress, "other.test:80", refused)
		o.logHas("denied by web.test:81")
	})

	step("new rules cut only what they refuse", nil, func(o online) {
		webEnded := o.hold("web.test:80")
		otherEnded := o.hold("other.test:80")
		o.set("--allow", "other.test")
		if how := webEnded(); how != wasReset {
			o.TB.Errorf("the connection ended with %q", how)
		}
		if open := o.internet.World.Shell("ss -Htn state established | awk '{print $3}'"); open != lab.OtherAddress+":80" {
			o.TB.Errorf("the world has connections to %q", open)
		}
		o.set("--deny", "other.test")
		otherEnded()
		o.logHas("cut     tcp  web.test:80")
	})
}

func TestAWarmCloneHasItsOwnRules(t *testing.T) {
	o := newOnline(t, "--allow", "web.test")
	o.gets("mac", "tcp", "web.test:80", "web")
	o.OK("vm", "suspend", "mac")

	// The guest may have cached the address that it resolved, so its clone may use that.
	o.OK("vm", "clone", "--warm", "mac", "--name", "heir", "--wait")
	o.gets("heir", "tcp", lab.WebAddress+":80", "web", "other.test:80", noAddress)

	job := []string{"vm", "clone", "--warm", "mac", "--rm", "--allow", "other.test:81", "--", "sh", "-c"}
	tries := lab.Probe + " tcp web.test:80 other.test:80 10.0.2.2:80; "
	failed := o.Says(7, "", append(job, tries+"exit 7")...)
	for _, advice := range []string{
		"refused a lookup of web.test: no rule allows it; to let it through, add --allow web.test\n",
		"refused a connection to other.test:80 (11.0.0.3): no rule allows it; to let it through, add --allow other.test:80\n",
		"add --allow host:80\n",
	} {
		if !strings.Contains(failed.Stderr, advice) {
			t.Errorf("the failed job did not say %q:\n%s", advice, failed.Stderr)
		}
	}
	if passed := o.Says(0, "", append(job, tries)...); strings.Contains(passed.Stderr, "refused") {
		t.Errorf("a job that passed said %q", passed.Stderr)
	}
}

func TestAnOfflineSourceHasOnlineClones(t *testing.T) {
	o := newInternet(t)
	o.Host = o.WithDirectBoot()
	o.Boot("mac", "--offline", "--suspendable", "--egress", "public")
	lab.InstallProbe(o.Host, "mac")
	o.gets("mac", "tcp", "web.test:80", noAddress, lab.WebAddress+":80", refused)
	o.OK("vm", "suspend", "mac")
	o.Says(usage, "--offline false", "vm", "clone", "--warm", "mac", "--allow", "web.test")
	o.OK("vm", "clone", "--warm", "mac", "--name", "online", "--wait", "--offline=false")
	o.gets("online", "tcp", "web.test:80", "web", "own.test:80", refused)
}

func TestBadRulesAreRefusedByName(t *testing.T) {
	s := newSite(t, "ip link add br0 up type bridge")
	bridge := []string{"--net", "bridge", "--bridge", "br0"}
	s.Says(usage, `--allow: "exa*mple.com" is not a rule`, s.empty("create", []string{"--allow", "exa*mple.com"})...)
	s.Says(usage, "write example.com:443", s.empty("create", []string{"--deny", "https://example.com/a"})...)
	s.Says(usage, `--egress: "" is not open, public or none`, s.empty("create", []string{"--egress", ""})...)
	for _, flags := range [][]string{{"--egress", "public"}, {"--allow", "host"}, {"--deny", "host"}} {
		s.Says(usage, "are for --net user", s.empty("create", bridge, flags)...)
	}
	s.NoVMLeft()

	s.OK(s.empty("create", []string{"--egress", "public"})...)
	s.Says(usage, "are for --net user", slices.Concat([]string{"vm", "clone", "mac"}, bridge)...)
	s.OK(slices.Concat([]string{"vm", "clone", "mac", "--name", "bridged", "--egress", "open"}, bridge)...)
	s.Says(conflict, "has no network log", "vm", "logs", "bridged", "--net")
}

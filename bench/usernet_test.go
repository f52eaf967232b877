//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// bothReleases returns a host with today's binary and one with the first release's. Each has a running guest "mac" with the probe.
func bothReleases(b *testing.B, internet lab.Internet, flags func(port int) []string) (today, released *harness.Host) {
	today = internet.Host.Host().WithDirectBoot()
	released = internet.Host.Host().WithDirectBoot().Released()
	for i, h := range []*harness.Host{today, released} {
		h.Boot("mac", flags(7000+i)...)
		lab.InstallProbe(h, "mac")
	}
	return today, released
}

const bulk = 64 * size.MiB

// sendBulk and receiveBulk return once the other end has had, or has given, all the bytes.
func sendBulk(conn net.Conn) {
	_, _ = conn.Write(make([]byte, bulk))
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

func receiveBulk(conn net.Conn) { _, _ = io.CopyN(io.Discard, conn, bulk) }

// BenchmarkUserNetworkBulk has the stand-in move 64 MiB to and from a server in another namespace, in turn
// through slirp, through our network, and through ours with 1,000 rules of which only the last allows it.
// It then does the same through a published port. An emulated guest is slow, so this holds only at the rate that it prints.
func BenchmarkUserNetworkBulk(b *testing.B) {
	internet := lab.NewInternet(b)
	today, released := bothReleases(b, internet, func(port int) []string { return []string{"-p", fmt.Sprint(port, ":7000")} })
	var rules []string
	for i := range 999 {
		rules = append(rules, fmt.Sprintf([]string{"host%d.test", "*.zone%d.test:443", "11.1.0.0/16:%d"}[i%3], i+1))
	}
	open := []string{"--egress", "open", "--allow", "none"}
	ruled := []string{"--allow", strings.Join(rules, ","), "--allow", "web.test"}

	for i, way := range []struct {
		name, verb, published string
		serve                 func(net.Conn)
	}{
		{"to the guest", "receive", "of=/dev/null", sendBulk},
		{"from the guest", "send", "if=/dev/zero", receiveBulk},
	} {
		took := make(chan time.Duration, 1)
		port := fmt.Sprint(":", 80+i)
		internet.World.Serve(lab.WebAddress+port, func(conn net.Conn) { took <- timed(func() { way.serve(conn) }) })
		outbound := func(h *harness.Host, policy []string) func(int) time.Duration {
			return func(int) time.Duration {
				if policy != nil {
					h.OK(append([]string{"vm", "set", "mac"}, policy...)...)
				}
				moved := harness.Must[int64](b)(strconv.ParseInt(h.OK("vm", "exec", "mac", "--", lab.Probe, way.verb, "web.test"+port), 10, 64))
				if moved < bulk {
					b.Fatalf("only %d bytes moved", moved)
				}
				return <-took
			}
		}
		times := race(7, outbound(released, nil), outbound(today, open), outbound(today, ruled))
		printRates("bulk TCP over slirp's, "+way.name, times[1], times[0], 0.95)
		printRates("bulk TCP with 1,000 rules over none, "+way.name, times[2], times[1], 0.95)

		inbound := func(h *harness.Host, port int) func(int) time.Duration {
			return func(int) time.Duration {
				h.Shell("mac", `nc -l -p 7000 -e dd `+way.published+` bs=1M status=none </dev/null >/dev/null 2>&1 &
					until netstat -ltn | grep -q ':7000 '; do usleep 50000; done`)
				conn := harness.Must[net.Conn](b)(internet.Host.Dial("tcp", fmt.Sprint("127.0.0.1:", port)))
				defer conn.Close()
				harness.Check(b, conn.SetDeadline(time.Now().Add(harness.Patience)))
				return timed(func() { way.serve(conn) })
			}
		}
		times = race(5, inbound(released, 7001), inbound(today, 7000))
		printRates("a published port over the first release's, "+way.name, times[1], times[0], 0.95)
	}
}

func printRates(what string, ours, theirs time.Duration, target float64) {
	const mebibytes = float64(bulk / size.MiB)
	atLeast(what, float64(theirs)/float64(ours), target, fmt.Sprintf("%.0f against %.0f MiB/s", mebibytes/ours.Seconds(), mebibytes/theirs.Seconds()))
}

// BenchmarkUserNetworkLatency takes turns with the first release at `vm exec true`, and at a warm job that runs `true`.
// It also counts the connections that reached sshd during each boot, and never logged in.
func BenchmarkUserNetworkLatency(b *testing.B) {
	today, released := bothReleases(b, lab.NewInternet(b), func(int) []string { return []string{"--suspendable"} })
	dead := func(h *harness.Host) int {
		return strings.Count(h.OK("vm", "exec", "--sudo", "mac", "--", "cat", "/run/sshd.log"), "kex_exchange_identification")
	}
	atMost("dead connections that reach sshd during a boot", float64(dead(today)), 0, fmt.Sprintf("the first release had %d", dead(released)))

	compare := func(what string, rounds int, args ...string) {
		run := func(h *harness.Host) func(int) time.Duration {
			return func(int) time.Duration { return timed(func() { h.OK(args...) }) }
		}
		times := race(rounds, run(today), run(released))
		figure, detail := ratio(times[0], times[1])
		atMost(what+" over the first release's", figure, 1, detail)
	}
	compare("exec true", 41, "vm", "exec", "mac", "--", "true")
	today.OK("vm", "suspend", "mac")
	released.OK("vm", "suspend", "mac")
	compare("a warm job", 15, "vm", "clone", "--warm", "mac", "--rm", "--", "true")
}

// BenchmarkUserNetworkMemory measures the supervisor and the network process together: for 30 idle seconds after a boot,
// and then at their highest in a flood. There the guest opens 1,500 connections, on which both ends send and neither
// reads, then 2,000 UDP flows, and looks up 10,000 names.
func BenchmarkUserNetworkMemory(b *testing.B) {
	internet := lab.NewInternet(b)
	internet.World.Serve(lab.WebAddress+":80", func(conn net.Conn) {
		block := make([]byte, 64<<10)
		for _, err := conn.Write(block); err == nil; _, err = conn.Write(block) {
		}
	})
	// Small buffers in the host's kernel fill ours sooner, and spare the machine gigabytes.
	for _, machine := range []*lab.Machine{internet.Host, internet.World} {
		machine.Shell("sysctl -qw net.ipv4.tcp_rmem='4096 65536 65536' net.ipv4.tcp_wmem='4096 65536 65536'")
	}
	h := internet.Host.Host().WithDirectBoot()
	h.Boot("mac", "--memory", "2G", "--allow", "*.wild.test")
	ours := []process.ID{h.Supervisor("mac"), h.Network("mac")}
	lab.InstallProbe(h, "mac")

	const idle = 30 * time.Second
	before := cpuTime(b, ours)
	time.Sleep(idle)
	used := cpuTime(b, ours) - before
	atMost("MiB of supervisor and network when idle (PSS)", pssMiB(b, ours), 32, "")
	atMost("their share of a CPU when idle, in percent", 100*used.Seconds()/idle.Seconds(), 0.1, fmt.Sprintf("%s in %s", used, idle))

	cmd := h.Command("vm", "exec", "-i", "mac", "--", lab.Probe, "flood", "a.wild.test:80", "wild.test")
	input := harness.Must[io.WriteCloser](b)(cmd.StdinPipe())
	output := bufio.NewReader(harness.Must[io.ReadCloser](b)(cmd.StdoutPipe()))
	flood := h.Start(cmd)
	opened := make(chan string)
	go func() {
		line, _ := output.ReadString('\n')
		opened <- strings.TrimSpace(line)
	}()
	var highest float64
	var count string
	for waiting := true; waiting; {
		select {
		case count = <-opened:
			waiting = false
		case <-time.After(200 * time.Millisecond):
		}
		highest = max(highest, pssMiB(b, ours))
	}
	h.OK("vm", "exec", "mac", "--", "true") // the host still gets through
	harness.Check(b, input.Close())
	if result := flood.Result(); result.Code != 0 {
		b.Fatalf("the flood failed: %s %s", count, result.Stderr)
	}
	atMost("MiB of supervisor and network in a flood (PSS)", highest, 96, count+" connections were let through")
}

var pssLine = regexp.MustCompile(`(?m)^Pss: +(\d+) kB`)

func pssMiB(b *testing.B, processes []process.ID) (total float64) {
	for _, id := range processes {
		rollup := harness.Must[[]byte](b)(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", id.PID)))
		total += harness.Must[float64](b)(strconv.ParseFloat(string(pssLine.FindSubmatch(rollup)[1]), 64)) / 1024
	}
	return total
}

// cpuTime adds up the scheduler's count for every thread, which is finer than the ticks in stat.
func cpuTime(b *testing.B, processes []process.ID) (total time.Duration) {
	for _, id := range processes {
		for _, path := range harness.Must[[]string](b)(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", id.PID))) {
			var nanoseconds int64
			harness.Must[int](b)(fmt.Sscan(string(harness.Must[[]byte](b)(os.ReadFile(path))), &nanoseconds))
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

//go:build linux

package bench

import (
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// BenchmarkCNIOverhead takes turns at `vm run` of a blank disk in user mode and on Debian's
// bridge and host-local plugins. From the second it takes the plugins' own time, which the
// debug log gives, and compares the medians.
func BenchmarkCNIOverhead(b *testing.B) {
	h, disk := lab.New(b).Host().With("COCOON_MACOS_LOG_LEVEL=debug"), harness.BlankDisk(b)
	pluginLine := regexp.MustCompile(`the CNI plugin \S+ took (\S+)`)
	var pluginTimes []time.Duration
	run := func(flags ...string) func(int) time.Duration {
		return func(int) time.Duration {
			var result harness.Result
			took := timed(func() { result = h.Says(0, "", harness.Small("run", "mac", disk, flags...)...) })
			h.OK("vm", "rm", "mac")
			for _, line := range pluginLine.FindAllStringSubmatch(result.Stderr, -1) {
				plugin := harness.Must[time.Duration](b)(time.ParseDuration(line[1]))
				took, pluginTimes = took-plugin, append(pluginTimes, plugin)
			}
			return took
		}
	}
	times := race(11, run(lab.CNI(b, lab.BridgePlugin)...), run())
	_, detail := ratio(times[0], times[1])
	atMost("ms that CNI adds to run, beyond its plugins", float64((times[0] - times[1]).Milliseconds()), 300,
		fmt.Sprintf("%s; the plugins took %s", detail, median(pluginTimes).Round(time.Millisecond)))
}

// BenchmarkNetworkChurn does 50 rounds of `vm run` and `vm rm` with VNC, 5 at a time, in each
// mode that makes something. Without a gc, it then counts the links, namespaces, leases,
// firewall rules, ports, processes and notes that were not there before.
func BenchmarkNetworkChurn(b *testing.B) {
	const rounds, atOnce = 50, 5
	for _, mode := range [][]string{
		lab.CNI(b, lab.MasqueradingPlugin),
		{"--net", "bridge", "--bridge", "br0"},
		{"--net", "user", "--ssh-port", "auto", "-p", "auto:53/udp"},
	} {
		machine := lab.New(b)
		machine.Shell("ip link add br0 up type bridge")
		h := machine.Host()
		disk := harness.BlankDisk(b)
		before := machine.Inventory()
		var workers sync.WaitGroup
		took := timed(func() {
			for worker := range atOnce {
				workers.Go(func() {
					name, flags := fmt.Sprint("mac", worker), slices.Concat(mode, []string{"--vnc", fmt.Sprint(worker), "--vnc-password", "secret"})
					for range rounds / atOnce {
						h.Says(0, "", harness.Small("run", name, disk, flags...)...)
						h.Says(0, "", "vm", "rm", name)
					}
				})
			}
			workers.Wait()
		})
		left := slices.DeleteFunc(machine.Inventory(), func(item string) bool { return slices.Contains(before, item) })
		left = slices.Concat(left, h.Files("networks"), h.Files("machines"))
		for _, p := range h.Processes() {
			left = append(left, p.Args[0])
		}
		atMost(fmt.Sprintf("things left by %d rounds of run and rm, --net %s", rounds, mode[1]), float64(len(left)), 0,
			fmt.Sprintf("in %s %q", took.Round(100*time.Millisecond), left))
	}
}

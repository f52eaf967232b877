package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// BenchmarkQueue has 200 processes of `vm run --queue` wait for 2 places, with real QEMUs whose firmware halts at once.
// It reads the CPU time of all their threads over 10 s. It then kills the oldest QEMU, 200 times, and measures from each
// kill until the next waiter's ticket is granted. A wrapper around QEMU logs the order of starts, and how many ran at each.
func BenchmarkQueue(b *testing.B) {
	const places, waiters = 2, 200
	h, launches := harness.New(b).WithHaltingFirmware().WithLaunchLog()
	h.OK("image", "import", harness.BlankDisk(b), "base")
	h.OK("limit", "--vms", fmt.Sprint(places))
	name := func(i int) string { return fmt.Sprintf("vm-%03d", i) }
	run := func(i int) []string { return harness.Small("run", name(i), "base", "--queue") }
	for i := range places {
		h.OK(run(i)...)
	}
	var commands []*harness.Running
	var tickets []string
	for i := range waiters {
		command := h.Start(h.Command(run(places + i)...))
		b.Cleanup(func() { _ = command.Process.Kill() })
		commands = append(commands, command)
		tickets = append(tickets, awaitTicket(b, h, name(places+i)))
	}

	time.Sleep(time.Second)
	before := cpuOfAll(b, commands)
	time.Sleep(10 * time.Second)
	idle := cpuOfAll(b, commands) - before
	own := procField(b, fmt.Sprintf("/proc/%d/status", commands[0].Process.Pid), "RssAnon:")

	var taken, running []time.Duration
	for i, command := range commands {
		oldest := launches()[i].PID
		freed := time.Now()
		harness.Check(b, syscall.Kill(oldest, syscall.SIGKILL))
		spinUntil(b, "the next waiter's place", func() bool {
			_, err := os.Lstat(tickets[i])
			return err != nil
		})
		taken = append(taken, time.Since(freed))
		if result := command.Result(); result.Code != 0 {
			b.Fatalf("waiter %d ended with %+v", i, result)
		}
		running = append(running, time.Since(freed))
	}

	var peak, outOfTurn int
	for i, launch := range launches() {
		peak = max(peak, launch.Running)
		if launch.VM != name(i) {
			outOfTurn++
		}
	}
	atMost("200 waiters on 2 places: most QEMUs at once", float64(peak), places, "")
	atMost("200 waiters on 2 places: starts out of turn", float64(outOfTurn), 0, "")
	atMost("200 waiters: CPU ms of all in 10 s", float64(idle.Milliseconds()), 0, fmt.Sprintf("%s; each has %d KiB of its own", idle, own))
	atMost("200 waiters: longest ms from a QEMU's kill to the next place", slices.Max(taken).Seconds()*1000, 100,
		fmt.Sprintf("median %s; %s until the next VM is made and runs", median(taken).Round(100*time.Microsecond), median(running).Round(time.Millisecond)))
}

// awaitTicket returns the path that a VM's ticket has for as long as it waits.
func awaitTicket(b *testing.B, h *harness.Host, name string) string {
	var found []string
	spinUntil(b, name+" to queue", func() bool {
		found = harness.Must[[]string](b)(filepath.Glob(filepath.Join(h.Dir, "queue", "*.waiting.*."+name)))
		return len(found) > 0
	})
	return found[0]
}

// spinUntil is harness.Eventually for a condition whose time is measured.
func spinUntil(b *testing.B, what string, done func() bool) {
	for deadline := time.Now().Add(harness.Patience); !done(); time.Sleep(500 * time.Microsecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

func cpuOfAll(b *testing.B, commands []*harness.Running) (total time.Duration) {
	for _, command := range commands {
		for _, thread := range harness.Must[[]string](b)(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", command.Process.Pid))) {
			total += time.Duration(procField(b, thread, ""))
		}
	}
	return total
}

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/harness"
)

// BenchmarkSnapshot takes turns between stopped VMs that have written 100 MiB and 1,000 MiB.
// Each is written to before a snapshot or clone, so that there is a top to freeze. Medians of 15.
func BenchmarkSnapshot(b *testing.B) {
	h := harness.New(b)
	write := func(name, amount string) {
		harness.Tool(b, "qemu-io", "-f", "qcow2", "-c", "write -P 7 0 "+amount, h.Inspect(name).Disk)
	}
	for name, amount := range map[string]string{"small": "100M", "large": "1000M"} {
		h.OK(harness.Small("create", name, harness.BlankDisk(b), "--storage", amount)...)
		write(name, amount)
	}
	harness.Tool(b, "sync")
	step := func(verb, name string) func(int) time.Duration {
		return func(int) time.Duration {
			write(name, "4k")
			if verb != "clone" {
				return timed(func() { h.OK("vm", verb, name) })
			}
			defer h.OK("vm", "rm", "copy")
			return timed(func() { h.OK("vm", "clone", name, "--name", "copy") })
		}
	}
	for _, verb := range []string{"snapshot", "restore", "clone"} {
		times := race(15, step(verb, "small"), step(verb, "large"))
		got, detail := ratio(times[1], times[0])
		atMost(verb+": 10 times larger disk / small disk", got, 1.2, detail)
	}

	h.OK(harness.Small("create", "gib", harness.BlankDisk(b), "--storage", "1G")...)
	write("gib", "1G")
	copied := filepath.Join(b.TempDir(), "copy.qcow2")
	times := race(5, step("clone", "gib"), func(int) time.Duration {
		defer harness.Tool(b, "sync")
		defer func() { harness.Check(b, os.Remove(copied)) }()
		disk := h.Inspect("gib").Disk
		return timed(func() { harness.Tool(b, "qemu-img", "convert", "-O", "qcow2", disk, copied) })
	})
	got, detail := ratio(times[1], times[0])
	atLeast("qemu-img convert of 1 GiB / clone", got, 20, detail)
}

// BenchmarkLiveSnapshot asks QEMU for its status without pause while `vm snapshot` runs. QEMU
// answers from the loop that serves the guest's devices, so the slowest answer is the stall. The
// guest has just written 400 MiB past its own cache; once it is asked to sync, and once it cannot be.
func BenchmarkLiveSnapshot(b *testing.B) {
	h := harness.New(b)
	h.Boot("mac")
	harness.Kill(b, h.Supervisor("mac"), syscall.SIGKILL) // frees its monitor
	monitor := harness.Must[*qemu.Monitor](b)(qemu.Dial(b.Context(), state.Machine(filepath.Join(h.Dir, "machines", "mac")).Path(state.EventSocket)))
	defer monitor.Close()
	stall := func() (longest time.Duration) {
		done := make(chan struct{})
		var asking sync.WaitGroup
		asking.Go(func() {
			for {
				longest = max(longest, timed(func() { _, _ = monitor.Status(b.Context()) }))
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
		h.OK("vm", "snapshot", "mac")
		close(done)
		asking.Wait()
		return longest
	}
	write := func() {
		h.Shell("mac", "yes | head -c 4194304 >seed; rm -f big; for i in $(seq 0 99); do dd if=seed of=big bs=4M seek=$i oflag=direct; done")
	}
	idle := stall()
	write()
	synced := stall()
	write()
	h.OK("vm", "set", "mac", "--ssh-password", "wrong")
	unsynced := stall()
	worst := max(idle, synced, unsynced)
	atMost("live snapshot: longest stall, ms", float64(worst.Microseconds())/1000, 100,
		fmt.Sprintf("idle %.1fms, after 400 MiB %.1fms, the same without a sync %.1fms", idle.Seconds()*1e3, synced.Seconds()*1e3, unsynced.Seconds()*1e3))
}

package bench

import (
	"fmt"
	"io"
	"testing"
	"time"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// BenchmarkVerifyCrowd times `verify` of 2,000 VMs, once by the first release and then three times by this build.
func BenchmarkVerifyCrowd(b *testing.B) {
	h, _ := crowd(b)
	released := h.Released()
	var verdict string
	before := timed(func() { verdict = released.OK("verify") })
	now := race(3, func(int) time.Duration {
		return timed(func() { h.Prints(verdict, "verify") })
	})
	got, detail := ratio(before, now[0])
	atLeast("verify of 2,000 VMs: the first release / this build", got, 5, detail)
}

// BenchmarkDamageChecks times, in this process, the checks for damage that a start and a warm clone make. The VM is
// the stand-in with 4 GiB of RAM and 10 snapshots. Medians of 21.
//
// A plain resume also checks its whole stream, on one core while QEMU loads it on another. That has no target.
func BenchmarkDamageChecks(b *testing.B) {
	h := harness.New(b).WithDirectBoot()
	h.Boot("mac", "--suspendable", "--memory", "4096")
	for i := range 10 {
		h.Shell("mac", fmt.Sprintf("echo %d >file", i))
		h.OK("vm", "snapshot", "mac")
	}
	h.OK("vm", "suspend", "mac")
	s := harness.Must[*store.Store](b)(store.Open(h.Dir))
	vm := harness.Must[store.Record](b)(s.Read("mac"))
	readStream := func() int64 {
		stream := harness.Must[*layer.CheckedStream](b)(s.Layers.OpenStream(vm.Saved.Stream))
		defer stream.Close()
		return harness.Must[int64](b)(stream.WriteTo(io.Discard))
	}
	var length int64
	whole := race(21, func(int) time.Duration { return timed(func() { length = readStream() }) })
	fmt.Printf("        reading and checking a plain resume's stream: %s for %s\n", whole[0].Round(time.Millisecond), size.Format(length))

	h.OK("vm", "clone", "--warm", "mac", "--name", "copy")
	vm = harness.Must[store.Record](b)(s.Read("copy"))
	checkFiles := func() {
		harness.Check(b, s.CheckDisks(vm))
		harness.Check(b, s.Layers.CheckShared(b.Context(), vm.Saved.RAM))
	}
	start := func() { harness.Check(b, s.CheckDisks(vm)) }
	warmClone := func() {
		checkFiles() // of the source
		harness.Check(b, s.Layers.Verify(b.Context(), vm.Saved.Stream, nil))
		harness.Check(b, s.CheckPresent(vm, vm.Disks.Files()))
		harness.Check(b, s.Layers.CheckFrozen(vm.Saved.Disks.Files()...))
		checkFiles() // of the clone, as it starts
		readStream()
	}
	times := race(21, func(int) time.Duration { return timed(start) }, func(int) time.Duration { return timed(warmClone) })
	layers := fmt.Sprintf("%d layers", len(vm.Disks.Files()))
	atMost("damage checks: ms in a start", 1000*times[0].Seconds(), 10, layers)
	atMost("damage checks: ms in a warm clone and its resume", 1000*times[1].Seconds(), 10, layers)
}

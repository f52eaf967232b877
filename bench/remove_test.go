package bench

import (
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// BenchmarkRemoveFromACrowd times one `vm rm` of 200 names among 2,000 VMs, against the first release.
// Ours goes first, so the release has 200 fewer records to read.
func BenchmarkRemoveFromACrowd(b *testing.B) {
	const count = 200
	h, names := crowd(b)
	remove := func(h *harness.Host, names []string) time.Duration {
		layers := len(h.Files("layers"))
		took := timed(func() { h.OK(append([]string{"vm", "rm"}, names...)...) })
		if freed := layers - len(h.Files("layers")); freed != 2*count {
			b.Fatalf("%d layers were freed, want %d", freed, 2*count)
		}
		return took
	}
	ours := remove(h, names[:count])
	released := remove(h.Released(), names[count:2*count])
	times, detail := ratio(released, ours)
	atLeast("rm of 200 of 2,000 VMs: times as fast as the first release", times, 5, detail)
}

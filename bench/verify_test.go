package bench

import (
	"testing"
	"time"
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

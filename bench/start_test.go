package bench

import (
	"path/filepath"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// BenchmarkStartOfTheProgram times `vm list` on an empty host, which is all start-up, against the first release.
// Every command pays for the initialisation of every library that is linked.
func BenchmarkStartOfTheProgram(b *testing.B) {
	const rounds = 300
	list := func(h *harness.Host) func(int) time.Duration {
		return func(int) time.Duration { return timed(func() { h.Prints("[]", "vm", "list", "-o", "json") }) }
	}
	h := harness.New(b)
	current := withFreshBinary(h.Plain())
	released := withFreshBinary(h.Released())
	medians := race(rounds, list(current), list(released))
	times, detail := ratio(medians[0], medians[1])
	atMost("start of vm list: times as long as the first release", times, 1.5, detail)
}

// withFreshBinary returns a host that runs a new copy of h's binary.
// How a file came into the page cache changes its start time by up to a fifth, so compared binaries must be copied alike.
func withFreshBinary(h *harness.Host) *harness.Host {
	fresh := *h
	fresh.Binary = filepath.Join(h.TB.TempDir(), "cocoon-macos")
	harness.Tool(h.TB, "install", h.Binary, fresh.Binary)
	return &fresh
}

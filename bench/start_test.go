package bench

import (
	"path/filepath"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// BenchmarkStartOfTheProgram times `vm list` on an empty host, which is all start-up, against the first release.
// Every command pays for the initialisation of every library that is linked.
// Both binaries are installed afresh, because how a file came into the page cache changes its start by up to a fifth.
func BenchmarkStartOfTheProgram(b *testing.B) {
	const rounds = 300
	list := func(h *harness.Host) func(int) time.Duration {
		installed := filepath.Join(b.TempDir(), "cocoon-macos")
		harness.Tool(b, "install", h.Binary, installed)
		h.Binary = installed
		return func(int) time.Duration { return timed(func() { h.Prints("[]", "vm", "list", "-o", "json") }) }
	}
	h := harness.New(b).Plain()
	medians := race(rounds, list(h), list(h.Released()))
	times, detail := ratio(medians[0], medians[1])
	atMost("start of vm list: times as long as the first release", times, 1.5, detail)
}

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// BenchmarkBuild takes turns at builds of the stand-in with one RUN and with ten, each of which writes a file,
// and at the second again from its cache. The first two include the boot and the shutdown. Medians of 3.
func BenchmarkBuild(b *testing.B) {
	h := harness.New(b)
	h.OK("image", "import", harness.Standin(b), "standin")
	building := func(steps int, flags ...string) func(int) time.Duration {
		var dockerfile strings.Builder
		dockerfile.WriteString("FROM standin\n")
		for step := range steps {
			fmt.Fprintf(&dockerfile, "RUN echo %d of %d > step%[1]d\n", step, steps)
		}
		folder := b.TempDir()
		harness.Check(b, os.WriteFile(filepath.Join(folder, "Dockerfile"), []byte(dockerfile.String()), 0o644))
		args := append([]string{"image", "build", "-t", "app", "--cpus", "2", "--memory", "512", folder}, flags...)
		return func(int) time.Duration { return timed(func() { h.OK(args...) }) }
	}
	times := race(3, building(1, "--no-cache"), building(10, "--no-cache"), building(10))
	got, detail := ratio(times[2], times[1])
	atMost("build: nothing changed / the first", got, 0.02, detail)
	got, detail = ratio(times[1], times[0])
	atMost("build: ten trivial steps / one", got, 2, detail)
}

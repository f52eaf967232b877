package bench

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
)

// BenchmarkMount takes turns at a mount and at scp, in one guest and always to a new name. Medians of 3.
//
// A file of 64 MiB of random bytes goes between the host's disk and the guest's, by `cp` in the guest and by scp.
// The guest has cached nothing of the mount's file. 2,000 files of 2 KiB in 40 folders go from the guest to the host,
// by `tar -x` onto the mount and by `scp -rp`. Each time includes one login.
func BenchmarkMount(b *testing.B) {
	const rounds = 3
	g := bootKeyed(b)
	write := func(name string, length int64) {
		harness.Check(b, os.MkdirAll(filepath.Dir(g.path(name)), 0o755))
		harness.Check(b, os.WriteFile(g.path(name), harness.Must[[]byte](b)(io.ReadAll(io.LimitReader(rand.Reader, length))), 0o644))
	}
	for round := range rounds {
		write(fmt.Sprint("shared/large", round), 64*size.MiB)
	}
	for i := range 2000 {
		write(fmt.Sprintf("tree/%d/%d", i/50, i), 2*size.KiB)
	}
	g.OK("vm", "cp", g.path("tree"), "mac:tree")
	g.OK("vm", "cp", g.path("shared/large0"), "mac:large")
	g.OK("vm", "mount", "mac", g.path("shared")+":shared")
	g.Shell("mac", "tar -cf tree.tar -C tree .")

	scp := append(g.openSSH(), "-rp")
	// Each text has the round in place of its %d.
	compare := func(what, script, from, to string, target float64) {
		turn := func(run func()) time.Duration {
			g.Shell("mac", "rm -f in-*; sync") // so that neither pays for the other's writes
			return timed(run)
		}
		times := race(rounds, func(round int) time.Duration {
			return turn(func() { g.Shell("mac", fmt.Sprintf(script, round)) })
		}, func(round int) time.Duration {
			return turn(func() { harness.Tool(b, "scp", slices.Concat(scp, []string{from, fmt.Sprintf(to, round)})...) })
		})
		faster(what+": times as fast as scp", times[0], times[1], target)
	}
	compare("a large file from a mount", "cp shared/large%d in-%[1]d", g.path("shared/large0"), "mac:in-scp%d", 1)
	compare("a large file to a mount", "cp large shared/out%d", "mac:large", g.path("scp%d"), 1)
	compare("2,000 files unpacked on a mount", "mkdir shared/tree%d && tar -xf tree.tar -C shared/tree%[1]d", "mac:tree", g.path("scp-tree%d"), 2)

	harness.Tool(b, "cmp", g.path("shared/large0"), g.path("shared/out0"))
	harness.Tool(b, "diff", "-r", g.path("tree"), g.path("shared/tree0"))
}

// BenchmarkMountLargeFolder has the guest's shell list the names in a folder of 100,000 entries and one of 10,000, once each. It fails unless it gets each name once.
func BenchmarkMountLargeFolder(b *testing.B) {
	h, folder := harness.New(b).WithDirectBoot(), b.TempDir()
	h.Boot("mac", "--mount", folder+":shared")
	list := func(count int) time.Duration {
		name := fmt.Sprint(count)
		fillDirectory(b, filepath.Join(folder, name), count)
		took := timed(func() { h.Shell("mac", "cd shared/"+name+` && printf "%s\n" * >~/list`) })
		h.Prints(fmt.Sprint(count, count), "vm", "exec", "mac", "--", "sh", "-c", "echo $(wc -l <list) $(uniq list | wc -l)")
		return took
	}
	small := list(10_000)
	got, detail := ratio(list(100_000), small)
	atMost("listing 100,000 entries on a mount / 10,000", got, 15, detail)
}

package bench

import (
	"fmt"
	"strconv"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// BenchmarkWarmImage takes turns at a job in a warm clone of a suspended stand-in, and at one from that VM's warm image,
// which another state directory has pulled and used once. Medians of 15. What the guest had in use is its own count
// of total less free memory, so its page cache is part of it.
func BenchmarkWarmImage(b *testing.B) {
	ref := remote.Distribution(b, remote.Options{}).Ref("warm")
	author, other := harness.New(b), harness.New(b)
	author.Boot("golden", "--suspendable", "--memory", "2G")
	author.OK("vm", "exec", "--sudo", "golden", "--", "true")
	usedKiB := author.Shell("golden", `awk '/^MemTotal/ {n += $2} /^MemFree/ {n -= $2} END {print n}' /proc/meminfo`)
	used := harness.Must[int64](b)(strconv.ParseInt(usedKiB, 10, 64)) * size.KiB
	author.OK("vm", "suspend", "golden")
	author.OK("vm", "commit", "--warm", "golden", ref)
	author.OK("image", "push", ref)
	other.OK("image", "pull", ref)

	warm := harness.JSON[image.View](other, "image", "inspect", ref).Config.Warm
	travels := warm.RAM.Size + warm.Devices.Size + warm.NVRAM.Size + warm.Firmware.Size
	atMost("RAM as it travels / what the guest had in use", float64(travels)/float64(used), 0.6, fmt.Sprintf("%s of %s", size.Format(travels), size.Format(used)))

	fromImage := making(other, "vm", "run", "--warm", "--rm", ref, "--", "true")
	fmt.Printf("        the first job, which unpacks the RAM: %s\n", fromImage(0))
	times := race(15, fromImage, making(author, "vm", "clone", "--warm", "--rm", "golden", "--", "true"))
	got, detail := ratio(times[0], times[1])
	atMost("a job: from a pulled warm image / from a warm clone", got, 1.2, detail)
}

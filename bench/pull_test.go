package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const (
	pullSize = size.GiB
	pullCap  = 40 * size.MiB
)

// origin serves one disk of random data over TLS on loopback, from this process and so on the
// same cores as its clients. Each client writes to an empty folder, after an untimed sync.
type origin struct {
	*remote.Server
	b      *testing.B
	host   *harness.Host
	ref    string
	digest digest.Digest
}

func newOrigin(b *testing.B, disk string, times int64, opts remote.Options) origin {
	opts.TLS = true
	o := origin{Server: remote.New(b, opts), b: b}
	o.host = harness.New(b).With("SSL_CERT_FILE=" + o.CertFile)
	o.ref, o.digest = o.LongDisk("1", disk, times)
	return o
}

func (o origin) timedIn(folder string, pull func()) time.Duration {
	defer func() { harness.Check(o.b, os.RemoveAll(folder)) }()
	harness.Tool(o.b, "sync")
	return timed(pull)
}

func (o origin) ours(int) time.Duration {
	return o.timedIn(o.host.Dir, func() { o.host.Prints(o.digest.String(), "image", "pull", o.ref) })
}

func (o origin) peer(program string, args ...string) time.Duration {
	folder := o.b.TempDir()
	return o.timedIn(folder, func() { o.Peer(folder, program, args...) })
}

func (o origin) aria2c(int) time.Duration {
	return o.peer("aria2c", "-q", "-x8", "-s8", "--checksum=sha-256="+o.digest.Encoded(), o.URL+"/v2/macos/disk/blobs/"+o.digest.String())
}

func faster(what string, ours, theirs time.Duration, target float64) {
	times, detail := ratio(theirs, ours)
	atLeast(what, times, target, detail)
}

// BenchmarkPullCapped caps each connection at 40 MiB/s. Our pull, which ends with its data on disk, and
// aria2c's take turns three times. oras and skopeo run once, since the cap alone sets their time.
func BenchmarkPullCapped(b *testing.B) {
	o := newOrigin(b, remote.Qcow2(b, 1, pullSize), 1, remote.Options{Rate: pullCap})
	times := race(3, o.ours, o.aria2c)
	faster("pull, 40 MiB/s a connection: times as fast as oras", times[0], o.peer("oras", "pull", o.ref), 7.3)
	faster("pull, 40 MiB/s a connection: times as fast as skopeo", times[0], o.peer("skopeo", "copy", "docker://"+o.ref, "dir:."), 7.3)
	faster("pull, 40 MiB/s a connection: times as fast as aria2c -x8", times[0], times[1], 1.3)
}

// BenchmarkPullSlowConnection is BenchmarkPullCapped with one connection at 2 MiB/s.
// Closing that one does not help: the next new connection is as slow.
func BenchmarkPullSlowConnection(b *testing.B) {
	o := newOrigin(b, remote.Qcow2(b, 1, pullSize), 1, remote.Options{Rate: pullCap, SlowOne: 20})
	times := race(3, o.ours, o.aria2c)
	faster("pull, one connection 20x slower: times as fast as aria2c -x8", times[0], times[1], 2.5)
}

// BenchmarkPullUncapped takes turns five times with oras, whose data is on disk only after a sync.
func BenchmarkPullUncapped(b *testing.B) {
	o := newOrigin(b, remote.Qcow2(b, 1, pullSize), 1, remote.Options{})
	times := race(5, o.ours, func(int) time.Duration {
		folder := b.TempDir()
		return o.timedIn(folder, func() {
			o.Peer(folder, "oras", "pull", o.ref)
			harness.Tool(b, "sync")
		})
	})
	faster("pull, no cap: times as fast as oras and sync", times[0], times[1], 1)
}

// BenchmarkPullResume sends SIGKILL once the server has written half the blob, and pulls again.
// What the server wrote beyond the blob's size counts as fetched twice, TLS and full socket buffers included.
func BenchmarkPullResume(b *testing.B) {
	disk := remote.Qcow2(b, 1, pullSize)
	for _, server := range []struct {
		name string
		rate int64
	}{{"capped", pullCap}, {"no cap", 0}} {
		o := newOrigin(b, disk, 1, remote.Options{Rate: server.rate})
		first := o.host.Start(o.host.Command("image", "pull", o.ref))
		harness.Eventually(b, "half the blob", func() bool { return o.Sent() >= pullSize/2 })
		harness.Check(b, first.Process.Signal(syscall.SIGKILL))
		if first.Result().Code != -1 {
			b.Fatal("the pull ended before it was killed")
		}
		killedAt := o.Sent()
		o.ours(0)
		atMost("pull killed half way, "+server.name+": % fetched twice", 100*float64(o.Sent()-pullSize)/float64(pullSize), 15,
			"killed at "+size.Format(killedAt))
	}
}

// BenchmarkPullLarge pulls 1 GiB and 10 GiB with no cap, and reads the process's peak resident memory every 20 ms.
func BenchmarkPullLarge(b *testing.B) {
	disk := remote.Qcow2(b, 1, pullSize)
	var peaks [2]int64
	var steps []func(int) time.Duration
	for i, times := range []int64{1, 10} {
		o := newOrigin(b, disk, times, remote.Options{})
		steps = append(steps, func(int) time.Duration {
			return o.timedIn(o.host.Dir, func() { peaks[i] = max(peaks[i], peakMemory(o.host, o.host.Command("image", "pull", o.ref))) })
		})
	}
	times := race(3, steps...)
	growth, detail := ratio(times[1], times[0])
	atMost("pull of a 10x larger blob: times as long", growth, 12, detail)
	atMost("pull: peak memory, MiB", float64(max(peaks[0], peaks[1]))/float64(size.MiB), 100,
		fmt.Sprintf("%s for 1 GiB, %s for 10 GiB", size.Format(peaks[0]), size.Format(peaks[1])))
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory does not use rusage, whose peak starts from that of the parent.
func peakMemory(h *harness.Host, cmd *exec.Cmd) (peak int64) {
	run := h.Start(cmd)
	for range time.Tick(20 * time.Millisecond) { // with no limit: an emulated guest takes minutes for 1 GiB
		now, isAlive := peakOf(h.TB, run.Process.Pid)
		if !isAlive {
			break
		}
		peak = now
	}
	if result := run.Result(); result.Code != 0 || peak == 0 {
		h.TB.Fatalf("%q: %+v", cmd.Args, result)
	}
	return peak
}

// peakOf returns a process's peak resident memory so far.
func peakOf(tb testing.TB, pid int) (peak int64, isAlive bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakPattern.FindSubmatch(status)
	if match == nil { // a zombie has none
		return 0, false
	}
	return harness.Must[int64](tb)(strconv.ParseInt(string(match[1]), 10, 64)) * size.KiB, true
}

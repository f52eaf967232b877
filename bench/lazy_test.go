package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const (
	lazyLatency = 30 * time.Millisecond
	standinSize = 2 * size.GiB
)

// lazyRegistry serves stand-ins whose disks go on with random data, of which each boot reads 300 MiB (testdata/scatter).
// It speaks TLS, from this process and so on the same cores as the guest, with 40 MiB/s for each connection and 30 ms for each request.
type lazyRegistry struct {
	*remote.Server
	b       *testing.B
	stock   *remote.Server
	scatter string
}

// lazyImages are the images of one size.
type lazyImages struct {
	cold, warm string
	unlisted   string // cold, but with no list of what a boot reads
	flat       string // the bottom layer alone, for oras
}

func newLazyRegistry(b *testing.B) lazyRegistry {
	r := lazyRegistry{b: b, stock: remote.Distribution(b, remote.Options{}), scatter: filepath.Join(b.TempDir(), "scatter")}
	r.Server = remote.New(b, remote.Options{TLS: true, Rate: pullCap, Latency: lazyLatency})
	build := exec.CommandContext(b.Context(), "go", "build", "-o", r.scatter, "./testdata/scatter")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Check(b, build.Run())
	return r
}

// longStandin returns a stand-in's disk with random data after its own.
func longStandin(b *testing.B, extra int64) string {
	const piece = 256 * size.MiB
	disk := filepath.Join(b.TempDir(), "long.qcow2")
	remote.QEMUImg(b, "convert", "-O", "qcow2", harness.Standin(b), disk)
	remote.QEMUImg(b, "resize", disk, strconv.FormatInt(standinSize+extra, 10))
	noise := remote.RawDisk(b, 1, piece)
	for offset := standinSize; offset < standinSize+extra; offset += piece {
		harness.Tool(b, "qemu-io", "-t", "unsafe", "-c", fmt.Sprintf("write -s %s %d %d", noise, offset, piece), disk)
	}
	return disk
}

func (r lazyRegistry) publish(extra int64) lazyImages {
	disk := longStandin(r.b, extra)
	author := harness.New(r.b)
	defer func() { harness.Check(r.b, os.RemoveAll(author.Dir)) }()
	push := func(vm, kind string, flags ...string) string {
		tag := fmt.Sprint(kind, extra)
		author.OK(slices.Concat([]string{"vm", "commit", vm, r.stock.Ref(tag)}, flags)...)
		author.OK("image", "push", r.stock.Ref(tag))
		ref, _ := r.Mirror(r.stock, tag)
		return ref
	}
	author.OK(harness.Small("run", "mac", disk, "--suspendable", "--wait")...)
	author.OK("vm", "cp", r.scatter, "mac:scatter")
	author.OK("vm", "exec", "--sudo", "mac", "--", "sh", "-c", `cp scatter /usr/sbin && sed -i 's|^/usr/sbin/sshd|/usr/sbin/scatter; &|' /usr/sbin/init`)
	author.OK("vm", "stop", "mac")
	author.OK("vm", "start", "mac", "--wait")
	author.OK("vm", "suspend", "mac")
	images := lazyImages{warm: push("mac", "warm", "--warm")}
	author.OK("vm", "start", "mac", "--wait")
	author.OK("vm", "stop", "mac")
	images.cold = push("mac", "cold")
	author.OK("vm", "clone", "mac", "--name", "unbooted")
	images.unlisted = push("unbooted", "unlisted")
	images.flat, _ = r.Disk(fmt.Sprint("flat", extra), disk)
	return images
}

func (r lazyRegistry) newHost() *harness.Host {
	return harness.New(r.b).With("SSL_CERT_FILE=" + r.CertFile)
}

// onEmptyHost returns a step that times work on a host that has nothing, after an untimed sync.
func (r lazyRegistry) onEmptyHost(work func(*harness.Host)) func(int) time.Duration {
	return func(int) time.Duration {
		h := r.newHost()
		harness.Tool(r.b, "sync")
		took := timed(func() { work(h) })
		for _, vm := range h.Files("machines") {
			h.OK("vm", "rm", vm)
		}
		for _, stored := range harness.JSON[[]image.View](h, "image", "list", "-o", "json") {
			h.OK("image", "rm", stored.Name)
		}
		return took
	}
}

// scatteredJob fails unless its guest's boot has read its 300 MiB.
func scatteredJob(ref string, flags ...string) func(*harness.Host) {
	return func(h *harness.Host) {
		h.OK(slices.Concat([]string{"vm", "run", "--rm", ref}, flags, []string{"--", "test", "-e", "/run/scattered"})...)
	}
}

// BenchmarkPullLazy measures from an empty host to a job's end, and then the whole download. Each figure
// is a median of 3 in turns, but for oras, whose time the cap alone sets.
func BenchmarkPullLazy(b *testing.B) {
	r := newLazyRegistry(b)
	large, small := r.publish(10*size.GiB), r.publish(size.GiB)
	var local time.Duration

	b.Run("job", func(*testing.B) {
		pulled := r.newHost()
		pulled.OK("image", "pull", large.cold)
		defer pulled.OK("image", "rm", large.cold)
		times := race(
			3,
			func(int) time.Duration {
				harness.Tool(b, "sync")
				return timed(func() { scatteredJob(large.cold)(pulled) })
			},
			r.onEmptyHost(scatteredJob(large.cold, "--lazy")),
			r.onEmptyHost(scatteredJob(small.cold, "--lazy")),
			r.onEmptyHost(scatteredJob(large.unlisted, "--lazy")),
		)
		local = times[0]
		got, detail := ratio(times[1], local)
		atMost("a lazy job / the same with its image local", got, 1.25, detail)
		got, detail = ratio(times[1], times[2])
		atMost("a lazy job: image of 10 GiB / of 1 GiB", got, 1.15, detail)
		got, detail = ratio(times[3], local)
		fmt.Printf("        a lazy job with no list of its boot's reads / local: %.3g, %s\n", got, detail)
		b.Run("oras", func(*testing.B) {
			folder := b.TempDir()
			defer func() { harness.Check(b, os.RemoveAll(folder)) }()
			got, detail = ratio(timed(func() { r.Peer(folder, "oras", "pull", large.flat) })+local, times[1])
			fmt.Printf("        oras pull and the local job / a lazy job: %.3g, %s\n", got, detail)
		})
	})

	b.Run("warm", func(*testing.B) {
		times := race(3, r.onEmptyHost(scatteredJob(large.warm, "--lazy", "--warm")), r.onEmptyHost(scatteredJob(large.cold)))
		faster("a lazy warm job: times as fast as a pull and a boot", times[0], times[1], 8)
	})

	b.Run("whole", func(*testing.B) {
		plain := r.onEmptyHost(func(h *harness.Host) { h.OK("image", "pull", large.cold) })
		idle := r.onEmptyHost(func(h *harness.Host) { r.downloadBehind(h.WithHaltingFirmware(), large.cold) })
		times := race(3, idle, plain)
		got, detail := ratio(times[0], times[1])
		atMost("the download behind a halted guest / a plain pull", got, 1.15, detail)

		// A guest that boots meanwhile makes the fetcher jump about, and serve it.
		var peak, length int64
		before := r.Sent()
		booting := r.onEmptyHost(func(h *harness.Host) { peak, length = r.downloadBehind(h, large.cold) })(0)
		got, detail = ratio(booting, times[1])
		fmt.Printf("        the download behind a guest that boots / a plain pull: %.3g, %s\n", got, detail)
		atMost("that download: % fetched twice", 100*float64(r.Sent()-before-length)/float64(length), 5, "with TLS and headers")
		atMost("that download: peak memory of its fetcher, MiB", float64(peak)/float64(size.MiB), 150, "")
	})
}

// downloadBehind starts a VM and returns once its image is whole, with the largest fetcher's peak memory and the image's size.
func (r lazyRegistry) downloadBehind(h *harness.Host, ref string) (peak, length int64) {
	h.OK("vm", "run", "--lazy", ref)
	for fetchers := h.Fetchers(); len(fetchers) > 0; time.Sleep(20 * time.Millisecond) {
		fetchers = slices.DeleteFunc(fetchers, func(fetcher process.ID) bool {
			now, isAlive := peakOf(r.b, fetcher.PID)
			peak = max(peak, now)
			return !isAlive
		})
	}
	stored := harness.JSON[image.View](h, "image", "inspect", ref)
	if stored.Download != nil {
		r.b.Fatalf("the fetchers have ended, and the download is %+v", stored.Download)
	}
	return peak, stored.Size
}

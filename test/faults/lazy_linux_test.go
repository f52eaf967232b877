package faults

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// serveIndexed adds the image {indexed}, and the same as {stalled}, whose registry never sends the second of its two parts.
// The slots of its disk are all in the first.
func (k *kit) serveIndexed(tb testing.TB, stock *remote.Server) {
	tb.Helper()
	disk := k.path("indexed.qcow2")
	k.add(tb, "indexed.qcow2", harness.Must[[]byte](tb)(os.ReadFile(k.path("other.qcow2"))))
	harness.Tool(tb, "qemu-io", "-c", "write -P 7 8M 5M", disk)
	l := newLab(tb, k)
	l.do("image import "+disk+" "+stock.Ref("1"), "image push --index "+stock.Ref("1"))
	k.lazyLayer = l.images()[0].Layers.Top()

	stalled := remote.New(tb, remote.Options{})
	ref, manifest := stalled.Mirror(stock, "1")
	isTail := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, manifest.Layers[1].Digest.String()) }
	stalled.Misbehave(remote.When(isTail, remote.Until(nil)))
	k.words = append(k.words, "{indexed}", stock.Ref("1"), "{stalled}", ref)
}

// wholeFile returns the path at which qemu-io finds a layer. For one that is still downloading, that is the kit's copy.
func (l *lab) wholeFile(name layer.Name) string {
	if name == l.kit.lazyLayer && !l.store.Layers.Has(name) {
		return l.kit.path("indexed.qcow2")
	}
	return string(name)
}

// neededDownloads lists the paths of the downloads that an image or a VM still waits for.
func (l *lab) neededDownloads() []string {
	var all []lazy.Keys
	for _, r := range l.records() {
		all = append(all, r.Downloads)
	}
	for _, img := range l.images() {
		all = append(all, img.Downloads)
	}
	needed := []string{"downloads"}
	for _, keys := range all {
		for _, key := range l.store.Downloads.Partial(keys) {
			for _, prefix := range []string{"downloads/", "partial/", "locks/fetcher-", "locks/partial-"} {
				needed = append(needed, prefix+string(key))
			}
		}
	}
	return needed
}

// interruptDownload leaves "c" on an image that is half there, as after the host's reboot.
func interruptDownload(lines ...string) func(*lab) {
	return func(l *lab) {
		l.do("vm create --name c --lazy" + tiny + "{stalled}")
		harness.Eventually(l.TB, "the first part", func() bool { return l.Inspect("c").Download.Done >= 4<<20 })
		harness.Kill(l.TB, l.Fetchers()[0], syscall.SIGTERM)
		l.do(lines...)
	}
}

func lazyScenarios(k *kit) []scenario {
	stalled, indexed := k.fill("{stalled}"), k.fill("{indexed}")
	run := scenario{
		name: "run-lazy", command: "vm run --name c --lazy" + tiny + "{stalled}", refusal: conflict, refusesAfter: 2,
		stages: []stage{addImage(stalled, otherContent), together(create(otherContent), power("c", spec.Running))},
	}
	start := scenario{name: "start-downloading", prepare: interruptDownload(), command: "vm start c", stages: []stage{power("c", spec.Running)}}
	finish := scenario{name: "pull-downloading", prepare: interruptDownload(), command: "image pull {indexed}", stages: []stage{addImage(indexed, otherContent)}}
	scenarios := []scenario{run, start, finish}
	for _, s := range slices.Clone(scenarios) {
		s.name += "-and-fetcher"
		s.together = lazy.Command
		scenarios = append(scenarios, s)
	}
	return append(
		scenarios,
		scenario{name: "rm-downloading", prepare: interruptDownload("image rm {stalled}"), started: "c", command: "vm rm c", stages: []stage{remove("c")}},
		scenario{name: "push-index", prepare: commands("image tag base {registry}/indexed:v1"), command: "image push --index {registry}/indexed:v1"},
	)
}

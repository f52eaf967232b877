package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

var rounds = flag.Int("rounds", 50, "how many commands each process of TestRandomVerbsFromEightProcesses runs")

func crowdVerbs() []string {
	return []string{
		"vm create --name VM" + tiny + "IMAGE", "vm create --name VM" + tiny + "base", "vm run --name VM" + tiny + "base",
		"vm start VM", "vm start VM", "vm stop --force VM", "vm stop --timeout 10ms VM", "vm rm VM", "vm suspend VM",
		"vm snapshot VM --tag TAG", "vm snapshot VM --tag TAG", "vm snapshot VM --delete --tag TAG", "vm restore VM --force", "vm compact VM",
		"vm clone OTHER --name VM", "vm clone OTHER --name VM --tag TAG", "vm clone OTHER --name VM --warm",
		"vm commit VM IMAGE", "image tag base IMAGE", "image rm IMAGE", "image import {kit}/base.qcow2 IMAGE",
		"vm list", "df", "verify",
	}
}

// journal checks that a VM's system disk is filled from its first slot without a gap, which
// a lost layer would leave, and fills one more. It holds the VM's lock, as a command would.
func (l *lab) journal(name string) {
	l.TB.Helper()
	defer harness.Must[*state.Lock](l.TB)(l.store.Dir.Lock(l.TB.Context(), state.MachineLock(name))).Unlock()
	records := l.records()
	i := slices.IndexFunc(records, func(r store.Record) bool { return r.Name == name })
	if i < 0 {
		return
	}
	disk := l.read([]layer.Stack{records[i].Disks[system].Layers})[0]
	if next := checkGapless(l.TB, "vm "+name, disk); next < slots && l.state(name) != spec.Suspended {
		l.write(name, next, system)
	}
}

func checkGapless(tb testing.TB, what string, disk content) (filled int) {
	tb.Helper()
	written := strings.TrimRight(string(disk[:]), "\x00")
	if disk[0] != baseContent[0] || strings.Contains(written, "\x00") {
		tb.Errorf("%s has lost data: %x", what, disk)
	}
	return len(written)
}

// powerCuts follows the forced stops, which end a QEMU even while another holds the VM's lock.
type powerCuts struct {
	journals     sync.RWMutex // a journal's write must not be cut
	begun, ended atomic.Int64
}

// run runs a command, and reports whether another, a forced stop, ran at the same time.
func (c *powerCuts) run(l *lab, line string) (result harness.Result, besideCut bool) {
	if strings.HasPrefix(line, "vm stop --force") {
		c.journals.Lock()
		defer c.journals.Unlock()
		c.begun.Add(1)
		defer c.ended.Add(1)
		return l.Run(l.args(line)...), false
	}
	endedBefore := c.ended.Load()
	result = l.Run(l.args(line)...)
	return result, c.begun.Load() > endedBefore
}

func TestRandomVerbsFromEightProcesses(t *testing.T) {
	t.Parallel()
	l := newLab(t, newKit(t))
	l.do("image import {kit}/base.qcow2 base")
	var workers, collector sync.WaitGroup
	var over atomic.Bool
	var worked atomic.Int64
	var cuts powerCuts
	collector.Go(func() {
		t.Run("gc", func(t *testing.T) {
			for !over.Load() {
				l.in(t).do("gc")
			}
		})
	})
	for worker := range uint64(8) {
		workers.Go(func() {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				l, random := l.in(t), rand.New(rand.NewPCG(*seed, worker))
				pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
				for range *rounds {
					name := pick("a", "b", "c")
					line := strings.NewReplacer("VM", name, "OTHER", pick("a", "b", "c"), "TAG", pick("s1", "s2"), "IMAGE", pick("x", "y")).Replace(pick(crowdVerbs()...))
					// A deadlock ends in a kill by the harness, and so in no exit code.
					result, besideCut := cuts.run(l, line)
					switch {
					case result.Code == 0:
						worked.Add(1)
					case result.Code == notFound, result.Code == conflict:
					case result.Code == 1 && besideCut && strings.Contains(result.Stderr+result.Stdout, "QEMU"):
					default:
						t.Errorf("%s: %+v", line, result)
					}
					cuts.journals.RLock()
					l.journal(name)
					cuts.journals.RUnlock()
				}
			})
		})
	}
	workers.Wait()
	over.Store(true)
	collector.Wait()
	t.Logf("%d of %d commands worked", worked.Load(), 8**rounds)
	if worked.Load() < int64(*rounds) {
		t.Error("too few commands worked to show anything")
	}

	l.awaitRest()
	w := l.observe()
	for name, m := range w.VMs {
		checkGapless(t, "vm "+name, m.Disks[system])
		for tag, snapshot := range m.Snapshots {
			checkGapless(t, "snapshot "+name+":"+tag, snapshot[system])
		}
		l.do("vm start " + name)
	}
	for name, disk := range w.Images {
		checkGapless(t, "image "+name, disk)
	}
	l.do("verify", "gc")
	l.checkNoGarbage()
	l.do("vm rm a b c", "image rm base x y", "gc")
	l.NoVMLeft()
	if len(l.Files("layers")) > 0 {
		t.Errorf("layers are left: %q", l.Files("layers"))
	}
}

package snapshots

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	vmdisk "cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// The model knows nothing of layers: a disk is its size and the byte that fills each of its
// first blocks. A block is a quarter of a cluster, so that writes share clusters.
const (
	block  = 16 << 10
	blocks = 32
)

type disk struct {
	size int64
	fill [blocks]byte
}

// disks are a VM's NVRAM, system disk and data disk.
type disks [3]disk

type machine struct {
	now       disks
	snapshots map[string]disks
}

type world struct {
	*testing.T
	*rand.Rand
	store    *store.Store
	template string // of NVRAM
	scratch  string
	machines map[string]*machine
	images   map[string]disk
	history  []string
	serial   int
	merges   int
}

func TestRandomVerbsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			verbs := slices.Concat(
				slices.Repeat([]func(string){w.snapshot, w.deleteSnapshot}, 6),
				slices.Repeat([]func(string){w.compact}, 4),
				slices.Repeat([]func(string){w.restore, w.clone}, 2),
				[]func(string){w.commit, w.create, w.remove, w.removeImage, w.grow, w.collect},
			)
			for range 70 {
				if len(w.machines) == 0 {
					w.create("")
				}
				name := pick(w, w.machines)
				for range w.IntN(3) {
					w.write(name)
				}
				verbs[w.IntN(len(verbs))](name)
			}
			if w.merges < 3 {
				t.Errorf("only %d compactions merged anything, which proves little", w.merges)
			}
			w.compareEverything()
		})
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		T: t, Rand: rand.New(rand.NewPCG(seed, 1)), scratch: t.TempDir(), store: harness.Must[*store.Store](t)(store.Open(t.TempDir())),
		machines: map[string]*machine{}, images: map[string]disk{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(strings.Join(w.history, "\n"))
		}
	})
	w.template = filepath.Join(w.scratch, "vars")
	w.check(os.WriteFile(w.template, make([]byte, block*blocks), 0o600))
	base := filepath.Join(w.scratch, "base.qcow2")
	harness.Tool(t, "qemu-img", "create", "-f", "qcow2", base, "16M")
	harness.Tool(t, "qemu-io", "-c", fmt.Sprintf("write -P 255 0 %d", block*blocks/2), base)
	_, err := w.store.Images.Import(t.Context(), base, "base:1", image.ImportOptions{})
	w.check(err)
	first := disk{size: 16 * size.MiB}
	copy(first.fill[:], bytes.Repeat([]byte{255}, blocks/2))
	w.images["base:1"] = first
	return w
}

func pick[T any](w *world, from map[string]T) string {
	if len(from) == 0 {
		return ""
	}
	return slices.Sorted(maps.Keys(from))[w.IntN(len(from))]
}

func (w *world) check(err error) {
	w.Helper()
	harness.Check(w.T, err)
}

// note adds to the history, and returns a name that is new.
func (w *world) note(words ...string) string {
	w.serial++
	name := fmt.Sprint("n", w.serial)
	w.history = append(w.history, name+": "+strings.Join(words, " "))
	return name
}

func (w *world) paths(name string) [3]string {
	info, err := status.Inspect(w.Context(), w.store, name)
	w.check(err)
	return [3]string{info.OVMFVars, info.Disk, info.DataDisks[0]}
}

func (w *world) create(string) {
	image := pick(w, w.images)
	name := w.note("create from", image)
	var settings spec.Change
	spec.DataDisks.Set(&settings, []spec.DataDisk{{Size: 16 * size.MiB}})
	spec.OpenCore.Set(&settings, spec.None)
	spec.OVMFVars.Set(&settings, w.template)
	_, err := provision.Create(w.Context(), w.store, provision.Request{Name: name, Image: image, Settings: settings}, nil)
	w.check(err)
	w.machines[name] = &machine{disks{{size: block * blocks}, w.images[image], {size: 16 * size.MiB}}, map[string]disks{}}
	w.compare(name)
}

func (w *world) write(name string) {
	which, first := []int{0, 1, 1, 1, 2}[w.IntN(5)], w.IntN(blocks)
	count, fill := 1+w.IntN(min(10, blocks-first)), byte(1+w.IntN(254))
	how := fmt.Sprint("-P ", fill)
	switch w.IntN(4) {
	case 0: // as a guest's TRIM does
		how, fill = "-z -u", 0
	case 1: // back to what the image has, which a merge must not take for unchanged
		how, fill = "-P 255", 255
	}
	command := fmt.Sprintf("write %s %d %d", how, first*block, count*block)
	w.note(name, fmt.Sprint("disk ", which), command)
	harness.Tool(w.T, "qemu-io", "-f", "qcow2", "-t", "unsafe", "-d", "unmap", "-c", command, w.paths(name)[which])
	for i := range count {
		w.machines[name].now[which].fill[first+i] = fill
	}
}

func (w *world) snapshot(name string) {
	tag, err := vmdisk.TakeSnapshot(w.Context(), w.store, name, w.note("snapshot", name))
	w.check(err)
	w.machines[name].snapshots[tag] = w.machines[name].now
}

func (w *world) deleteSnapshot(name string) {
	if tag := pick(w, w.machines[name].snapshots); tag != "" {
		w.note("delete", name, tag)
		w.check(vmdisk.DeleteSnapshot(w.Context(), w.store, name, tag))
		delete(w.machines[name].snapshots, tag)
	}
}

func (w *world) restore(name string) {
	if tag := pick(w, w.machines[name].snapshots); tag != "" {
		w.restoreTo(name, tag)
	}
}

func (w *world) restoreTo(name, tag string) {
	w.note("restore", name, tag)
	_, err := vmdisk.Restore(w.Context(), w.store, name, vmdisk.RestoreOptions{Tag: tag})
	w.check(err)
	w.machines[name].now = w.machines[name].snapshots[tag]
	w.compare(name)
}

func (w *world) clone(source string) {
	if len(w.machines) >= 3 { // so that a VM lives long enough to have a past
		w.remove(source)
		return
	}
	from, content := &provision.Origin{VM: source}, w.machines[source].now
	if tag := pick(w, w.machines[source].snapshots); tag != "" && w.IntN(2) == 0 {
		from.Tag, content = tag, w.machines[source].snapshots[tag]
	}
	name := w.note("clone", source, from.Tag)
	_, err := provision.Create(w.Context(), w.store, provision.Request{Name: name, Clone: from}, nil)
	w.check(err)
	w.machines[name] = &machine{content, map[string]disks{}}
	w.compare(name)
}

func (w *world) commit(name string) {
	ref := w.note("commit", name) + ":1"
	_, err := vmdisk.Commit(w.Context(), w.store, name, ref, vmdisk.CommitOptions{})
	w.check(err)
	w.images[ref] = w.machines[name].now[1]
}

func (w *world) compact(name string) {
	w.note("compact", name)
	before, _ := w.store.Layers.List()
	w.check(vmdisk.Compact(w.Context(), w.store, name))
	if after, _ := w.store.Layers.List(); len(after) < len(before) {
		w.merges++
	}
	w.compare(name)
}

func (w *world) grow(name string) {
	w.note("grow", name)
	system := &w.machines[name].now[1]
	system.size += size.MiB
	var change spec.Change
	spec.Storage.Set(&change, system.size)
	_, err := provision.Set(w.Context(), w.store, name, change)
	w.check(err)
}

func (w *world) remove(name string) {
	w.note("rm", name)
	w.check(provision.Remove(w.Context(), w.store, name, false))
	delete(w.machines, name)
}

func (w *world) removeImage(string) {
	ref := pick(w, w.images)
	if len(w.images) > 1 {
		w.note("image rm", ref)
		w.check(w.store.Images.Remove(w.Context(), ref))
		delete(w.images, ref)
	}
}

// collect also shows that each verb frees what it no longer needs.
func (w *world) collect(string) {
	w.note("gc")
	report, err := gc.Collect(w.Context(), w.store, gc.Options{})
	w.check(err)
	for _, garbage := range report.Removed {
		if filepath.Dir(garbage.Path) == w.store.Dir.Layers() {
			w.Errorf("a verb left %s behind", garbage.Path)
		}
	}
}

// compare reads the VM's disks through QEMU's own code.
func (w *world) compare(name string) {
	w.Helper()
	for i, path := range w.paths(name) {
		model, raw := w.machines[name].now[i], filepath.Join(w.scratch, "model.raw")
		var content []byte
		for _, fill := range model.fill {
			content = append(content, bytes.Repeat([]byte{fill}, block)...)
		}
		w.check(os.WriteFile(raw, content, 0o600))
		w.check(os.Truncate(raw, model.size))
		if said := harness.Tool(w.T, "qemu-img", "compare", "-f", "qcow2", "-F", "raw", path, raw); said != "Images are identical." {
			w.Fatalf("disk %d of %s: %s", i, name, said)
		}
	}
}

func (w *world) compareEverything() {
	w.collect("")
	verdict, err := gc.Verify(w.Context(), w.store)
	if err != nil || len(verdict.Problems) > 0 {
		w.Errorf("verify: %+v, %v", verdict, err)
	}
	for name, machine := range w.machines {
		w.compare(name)
		for tag := range machine.snapshots {
			w.restoreTo(name, tag)
		}
		w.remove(name)
	}
	for images := w.images; len(images) > 0; {
		ref := pick(w, images)
		w.images = map[string]disk{ref: images[ref]}
		w.create("")
		w.remove(pick(w, w.machines))
		w.check(w.store.Images.Remove(w.Context(), ref))
		delete(images, ref)
	}
	if left, err := w.store.Layers.List(); len(left) > 0 || err != nil {
		w.Errorf("with nothing left to need them, the layers are %q (%v)", left, err)
	}
}

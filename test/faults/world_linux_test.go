package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// The tests write to a few slots of each disk. Each is in a qcow2 cluster of its own, so
// that no layer holds a copy of what another brought.
const (
	slots      = 10
	slotStride = 64 << 10
	slotSize   = 4 << 10
)

func slotOffset(slot int) int { return slot*slotStride + slotSize }

// content is the byte that fills each slot of a disk.
type content [slots]byte

var (
	baseContent  = content{0: 0xb0}
	otherContent = content{0: 0xc0, 4: 0xc4}
)

// The disks of a tiny VM, in the order of its record.
const (
	nvram = iota
	system
	data
)

type disks [3]content

func hasDataDisk(r store.Record) bool { return len(r.Disks) > data }

// machine is what a user would miss about a VM.
type machine struct {
	State     spec.State
	CPUs      int
	Storage   int64
	Password  string
	Egress    egress.Mode
	Ports     int // how many are published
	Mounts    int
	DataDisk  bool
	Disks     disks
	Snapshots map[string]disks
}

// world is all that the commands can change.
type world struct {
	VMs        map[string]*machine
	Images     map[string]content
	Installers map[string]content // by VM
	Loader     string             // the content of the installed one's boot program
	LoggedIn   bool
	Limits     capacity.Limits
}

func (w *world) clone() *world {
	c := *w
	c.VMs, c.Images = map[string]*machine{}, maps.Clone(w.Images)
	c.Installers = maps.Clone(w.Installers)
	for name, m := range w.VMs {
		c.VMs[name] = new(*m)
		c.VMs[name].Snapshots = maps.Clone(m.Snapshots)
	}
	return &c
}

// String has a line for each fact, in a fixed order.
func (w *world) String() string {
	lines := []string{fmt.Sprintf("loader %q, logged in %t, limits %+v", w.Loader, w.LoggedIn, w.Limits)}
	for name, m := range w.VMs {
		lines = append(lines, fmt.Sprintf("vm %s: %s, %d CPUs, %d bytes, password %s, %x", name, m.State, m.CPUs, m.Storage, m.Password, m.Disks))
		lines = append(lines, fmt.Sprintf("vm %s: egress %q, %d ports, %d mounts, data disk %t", name, m.Egress, m.Ports, m.Mounts, m.DataDisk))
		for tag, snapshot := range m.Snapshots {
			lines = append(lines, fmt.Sprintf("vm %s:%s %x", name, tag, snapshot))
		}
	}
	for name, disk := range w.Images {
		lines = append(lines, fmt.Sprintf("image %s: %x", name, disk))
	}
	for name, disk := range w.Installers {
		lines = append(lines, fmt.Sprintf("installer of %s: %x", name, disk))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// pattern differs between VMs, disks and slots, and is never 0.
func pattern(name string, disk, slot int) byte {
	return byte(crc32.ChecksumIEEE(fmt.Append(nil, name, disk, slot))%255 + 1)
}

// writable lists the disks that can be written behind a guest's back. QEMU keeps NVRAM in
// memory, and a suspended guest's disks must not change at all.
func writable(s spec.State, dataDisk bool) []int {
	var which []int
	switch s {
	case spec.Stopped:
		which = []int{nvram, system}
	case spec.Running:
		which = []int{system}
	default:
		return nil
	}
	if dataDisk {
		which = append(which, data)
	}
	return which
}

// scribble is the model of lab.scribble.
func (w *world) scribble(slot int) *world {
	for name, m := range w.VMs {
		for _, disk := range writable(m.State, m.DataDisk) {
			m.Disks[disk][slot] = pattern(name, disk, slot)
		}
	}
	return w
}

// scribble writes to every VM, as its guest would. That shows a VM which writes to a layer
// that its record lacks, or to one that something else has too.
func (l *lab) scribble(slot int) {
	l.TB.Helper()
	for _, r := range l.records() {
		l.write(r.Name, slot, writable(l.state(r.Name), hasDataDisk(r))...)
	}
}

// write fills a slot of some of a VM's disks: through its QEMU if it runs, wherever that writes.
func (l *lab) write(name string, slot int, which ...int) {
	l.TB.Helper()
	records, _ := l.store.Records() // another VM's may be damaged
	r := records[slices.IndexFunc(records, func(r store.Record) bool { return r.Name == name })]
	var online, offline []string
	for _, disk := range which {
		write := fmt.Sprintf("write -q -P %d %d %d", pattern(name, disk, slot), slotOffset(slot), slotSize)
		device := fmt.Sprintf("qemu-io -d sata%d ", r.Disks[disk].Port)
		online = append(online, device+strconv.Quote(write), device+"flush")
		offline = append(offline, "open -t unsafe "+l.explicit(r.Disks[disk].Layers), write, "close")
	}
	if l.state(name) == spec.Running {
		harness.Must[string](l.TB)(l.human(name, online...))
	} else if len(which) > 0 {
		l.qemuIO(offline)
	}
}

// explicit names a stack as a VM's QEMU gets it: by the record, not by the layers' headers.
func (l *lab) explicit(stack layer.Stack) string {
	node := "null"
	for _, name := range stack {
		node = fmt.Sprintf(`{"driver":"qcow2","file":{"driver":"file","filename":%q},"backing":%s}`, l.wholeFile(name), node)
	}
	return "json:" + node
}

func (l *lab) qemuIO(commands []string) string {
	l.TB.Helper()
	var args []string
	for _, command := range commands {
		args = append(args, "-c", command)
	}
	return string(harness.Must[[]byte](l.TB)(process.Program{Name: "qemu-io", Package: "qemu-utils"}.Run(l.TB.Context(), l.store.Dir.Layers(), args...)))
}

var dumpLine = regexp.MustCompile(`(?m)^[0-9a-f]{8}: +([0-9a-f]{2}) `)

// read returns the content of stacks, which QEMU may have open.
func (l *lab) read(stacks []layer.Stack) []content {
	l.TB.Helper()
	var commands []string
	var filled []int
	contents := make([]content, len(stacks))
	for i, stack := range stacks {
		if len(stack) == 0 { // a snapshot of a disk that was never written
			continue
		}
		filled, commands = append(filled, i), append(commands, "open -r -U "+l.explicit(stack))
		for slot := range slots {
			commands = append(commands, fmt.Sprintf("read -v %d 1", slotOffset(slot)+slotSize-1))
		}
		commands = append(commands, "close")
	}
	if len(filled) == 0 {
		return contents
	}
	found := dumpLine.FindAllStringSubmatch(l.qemuIO(commands), -1)
	if len(found) != len(filled)*slots {
		l.TB.Fatalf("qemu-io read %d slots of %d", len(found), len(filled)*slots)
	}
	for i, match := range found {
		contents[filled[i/slots]][i%slots] = byte(harness.Must[uint64](l.TB)(strconv.ParseUint(match[1], 16, 8)))
	}
	return contents
}

func (l *lab) images() []image.Image {
	l.TB.Helper()
	harness.Must[[]layer.Name](l.TB)(image.Roots(l.store.Dir)) // List only warns of a damaged record
	return harness.Must[[]image.Image](l.TB)(l.store.Images.List(context.Background()))
}

// decodeFile reads a JSON file, which may be missing but not torn.
func decodeFile[T any](l *lab, path string) (value T) {
	l.TB.Helper()
	if text, err := os.ReadFile(path); !os.IsNotExist(err) {
		harness.Check(l.TB, json.Unmarshal(text, &value))
	}
	return value
}

func (l *lab) installedLoader() string {
	return decodeFile[struct{ Loader string }](l, filepath.Join(l.store.Dir.Loaders(), "installed.json")).Loader
}

// password reads a VM's secrets by the rule in docs/state.md.
func (l *lab) password(r store.Record) string {
	type login struct{ Password string }
	secrets := decodeFile[struct {
		login
		Pending *struct {
			Change  string
			Secrets login
		}
	}](l, l.store.Dir.Machine(r.Name).Path(state.Secrets))
	if secrets.Pending != nil && secrets.Pending.Change == r.LoginChange {
		return secrets.Pending.Secrets.Password
	}
	return secrets.Password
}

// publishedPorts counts a VM's ports, once its supervisor relays those that its record has.
func (l *lab) publishedPorts(r store.Record) int {
	l.TB.Helper()
	harness.Eventually(l.TB, "the supervisor to follow the record", func() bool {
		run := l.store.Run(r.Name)
		return !run.QEMU.Alive() || !run.Supervisor.Alive() || len(run.Publish) == len(r.Publish)
	})
	return len(r.Publish)
}

// observe reads the world, and changes nothing.
func (l *lab) observe() *world {
	l.TB.Helper()
	w := &world{VMs: map[string]*machine{}, Images: map[string]content{}, Installers: map[string]content{}}
	records, images := l.records(), l.images()
	var stacks []layer.Stack
	for _, r := range records {
		stacks = append(stacks, r.Stacks()...)
	}
	for _, img := range images {
		stacks = append(stacks, img.Layers)
	}
	contents := l.read(stacks)
	take := func(n int) (taken disks) {
		copy(taken[:], contents[:n])
		contents = contents[n:]
		return taken
	}
	for _, r := range records {
		m := &machine{State: l.state(r.Name), CPUs: r.Hardware.CPUs, Storage: r.Disks[system].Size, Disks: take(len(r.Disks)), Snapshots: map[string]disks{}}
		m.DataDisk = hasDataDisk(r)
		m.Password = l.password(r)
		m.Egress = r.Egress
		m.Ports = l.publishedPorts(r)
		m.Mounts = l.servedMounts(r)
		for _, snapshot := range r.Snapshots {
			m.Snapshots[snapshot.Tag] = take(len(snapshot.Disks))
		}
		w.VMs[r.Name] = m
		if r.Installer != nil {
			w.Installers[r.Name] = l.read([]layer.Stack{r.Installer.Layers})[0]
		}
	}
	for _, img := range images {
		w.Images[img.Name] = take(1)[0]
	}
	if loader := l.installedLoader(); loader != "" {
		w.Loader = string(harness.Must[[]byte](l.TB)(os.ReadFile(filepath.Join(l.store.Dir.Loaders(), loader, "EFI", "BOOT", "BOOTx64.efi"))))
	}
	w.LoggedIn = len(decodeFile[struct{ Auths map[string]struct{} }](l, filepath.Join(l.home, "config.json")).Auths) > 0
	w.Limits = decodeFile[capacity.Limits](l, l.store.Dir.Limits())
	return w
}

// expect ends the test unless the world is one of these, and returns which.
func (l *lab) expect(when string, allowed ...*world) int {
	l.TB.Helper()
	got := l.observe()
	i := slices.IndexFunc(allowed, func(w *world) bool { return w.String() == got.String() })
	if i < 0 {
		var report strings.Builder
		for i, w := range allowed {
			fmt.Fprintf(&report, "\nagainst choice %d:%s%s", i, linesOnlyIn(got, w, "\n   got "), linesOnlyIn(w, got, "\n  want "))
		}
		l.TB.Fatalf("the world is wrong %s:%s", when, &report)
	}
	return i
}

func linesOnlyIn(w, other *world, prefix string) string {
	theirs := strings.Split(other.String(), "\n")
	own := slices.DeleteFunc(strings.Split(w.String(), "\n"), func(line string) bool { return slices.Contains(theirs, line) })
	return strings.Join(append([]string{""}, own...), prefix)
}

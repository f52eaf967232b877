package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// kit is the host files from which the tests make their VMs and images.
type kit struct {
	folder string
	// words replaces the placeholders in a command line.
	words     []string
	env       []string   // added to the environment of each lab
	lazyLayer layer.Name // of {indexed}
}

// stampAddress is where the kit's firmware notes when it began, which tells one boot from another.
const stampAddress = 0x1000

// newKit makes firmware that halts at once, so that a running VM costs no CPU time.
func newKit(tb testing.TB) *kit {
	tb.Helper()
	k := &kit{folder: tb.TempDir()}
	code := make([]byte, 128<<10)
	// At the reset vector: rdtsc; or al, 1; mov [stampAddress], eax; hlt; jmp to the hlt.
	copy(code[len(code)-16:], []byte{0x0f, 0x31, 0x0c, 0x01, 0x66, 0xa3, stampAddress & 0xff, stampAddress >> 8, 0xf4, 0xeb, 0xfd})
	k.add(tb, "code.fd", code)
	k.add(tb, "vars.fd", make([]byte, slots*slotStride))
	config := harness.Must[[]byte](tb)(os.ReadFile(filepath.Join(harness.Root(tb), "internal", "opencore", "testdata", "config.plist")))
	for _, loader := range []string{"loader", "loader2"} {
		k.add(tb, loader+"/EFI/BOOT/BOOTx64.efi", []byte(loader))
		k.add(tb, loader+"/EFI/OC/OpenCore.efi", []byte(loader))
		k.add(tb, loader+"/EFI/OC/config.plist", config)
	}
	for name, data := range map[string]content{"base": baseContent, "other": otherContent} {
		raw := make([]byte, 16<<20)
		raw[510], raw[511] = 0x55, 0xaa
		for slot, value := range data {
			copy(raw[slotOffset(slot):], bytes.Repeat([]byte{value}, slotSize))
		}
		k.add(tb, name+".raw", raw)
		remote.QEMUImg(tb, "convert", "-f", "raw", "-O", "qcow2", k.path(name+".raw"), k.path(name+".qcow2"))
	}
	k.words = []string{"{kit}", k.folder}
	return k
}

// serve adds servers on loopback: {registry}, which holds the image {layered}; {private},
// which wants a login; the disk at {url}; and a mock of Apple's.
func (k *kit) serve(tb testing.TB) *kit {
	tb.Helper()
	registry, private := remote.Distribution(tb, remote.Options{}), remote.Distribution(tb, remote.Options{User: "user", Password: registryPassword})
	url := remote.New(tb, remote.Options{}).File("other.qcow2", harness.Must[[]byte](tb)(os.ReadFile(k.path("other.qcow2"))))
	k.words = append(k.words, "{registry}", registry.Host, "{private}", private.Host, "{layered}", registry.Host+"/layered:v1", "{url}", url)
	k.serveRecovery(tb)
	k.addGitLabJob(tb)
	k.serveIndexed(tb, registry)
	l := newLab(tb, k)
	l.do("vm create --name layered" + tiny + "{kit}/other.qcow2")
	l.write("layered", 1, system)
	l.do("vm commit layered {layered}", "image push {layered}")
	return k
}

const registryPassword = "registry-hunter2"

func layeredContent() content {
	disk := otherContent
	disk[1] = pattern("layered", system, 1)
	return disk
}

func (k *kit) fill(text string) string { return strings.NewReplacer(k.words...).Replace(text) }

func (k *kit) path(name string) string { return filepath.Join(k.folder, name) }

func (k *kit) add(tb testing.TB, name string, data []byte) {
	tb.Helper()
	harness.Check(tb, os.MkdirAll(filepath.Dir(k.path(name)), 0o700))
	harness.Check(tb, os.WriteFile(k.path(name), data, 0o600))
}

// tiny are the flags of the smallest VM that has every kind of disk.
const tiny = " --cpus 2 --memory 128 --suspendable --data-disk size=16M --ovmf-code {kit}/code.fd --ovmf-vars {kit}/vars.fd "

// lab is a state directory, with the means to look inside its disks and its QEMUs.
type lab struct {
	*harness.Host
	kit   *kit
	store *store.Store // only reads
	home  string       // outside the state directory
}

func newLab(tb testing.TB, k *kit) *lab {
	tb.Helper()
	return newLabAt(tb, k, "")
}

// newLabAt is newLab with the state directory at dir, unless that is "".
func newLabAt(tb testing.TB, k *kit, dir string) *lab {
	tb.Helper()
	h := harness.New(tb)
	h.Binary = harness.PlainBinary(tb, "cocoon-macos")
	h.Dir = cmp.Or(dir, h.Dir)
	l := &lab{Host: h, kit: k, store: harness.Must[*store.Store](tb)(store.Open(h.Dir)), home: tb.TempDir()}
	h.Env = slices.Concat(h.Env, k.env, []string{"DOCKER_CONFIG=" + l.home})
	return l
}

func newPopulatedLab(tb testing.TB) *lab {
	tb.Helper()
	l := newLab(tb, newKit(tb))
	l.populate()
	return l
}

// in returns the same lab for a subtest.
func (l *lab) in(tb testing.TB) *lab {
	sub := *l
	sub.Host = l.In(tb)
	return &sub
}

// args splits a command line at its spaces, and then fills in its placeholders.
func (l *lab) args(line string) []string {
	args := strings.Fields(line)
	for i := range args {
		args[i] = l.kit.fill(strings.NewReplacer("{unique}", state.RandomID(), "{home}", l.home).Replace(args[i]))
	}
	return args
}

// do runs command lines that must succeed.
func (l *lab) do(lines ...string) {
	l.TB.Helper()
	for _, line := range lines {
		l.OK(l.args(line)...)
	}
}

// populate makes the image "base", the VM "a" with the snapshots "s1" and "s2", and "b", a
// clone of "s1". Each has data of its own.
func (l *lab) populate() {
	l.TB.Helper()
	l.do("image import {kit}/base.qcow2 base", "vm create --name a"+tiny+"base")
	l.write("a", 1, nvram, system, data)
	l.do("vm snapshot a --tag s1", "vm clone a --name b --tag s1")
	l.write("a", 2, system)
	l.do("vm snapshot a --tag s2")
	l.write("a", 3, system, data)
	l.write("b", 3, system)
}

func (l *lab) copyFrom(template *lab) {
	l.TB.Helper()
	harness.Tool(l.TB, "cp", "-a", template.Dir+"/.", l.Dir)
	harness.Tool(l.TB, "cp", "-a", template.home+"/.", l.home)
}

func (l *lab) records() []store.Record {
	l.TB.Helper()
	return harness.Must[[]store.Record](l.TB)(l.store.Records())
}

func (l *lab) state(name string) spec.State {
	l.TB.Helper()
	return harness.Must[spec.Status](l.TB)(status.Inspect(context.Background(), l.store, name)).State
}

// human runs lines in the human monitor of a VM's QEMU, and returns the output of the last.
func (l *lab) human(name string, lines ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	conn, err := state.DialSocket(ctx, l.store.Dir.Machine(name).Path(state.CommandSocket))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	replies := json.NewDecoder(conn)
	call := func(command string) error {
		id := state.RandomID()
		_, err := fmt.Fprintf(conn, `{"id":%q,"execute":%s}`, id, command)
		for err == nil {
			var reply struct {
				ID            string
				Return, Error json.RawMessage
			}
			err = replies.Decode(&reply)
			if reply.ID != id {
				continue
			}
			if reply.Error != nil {
				return errors.New(string(reply.Error))
			}
			_ = json.Unmarshal(reply.Return, &output) // only the human monitor returns text
			break
		}
		return err
	}
	// A command that is sent before the greeting may be dropped with the last client's.
	for greeted := false; !greeted && err == nil; {
		var message struct{ QMP json.RawMessage }
		err = replies.Decode(&message)
		greeted = message.QMP != nil
	}
	if err == nil {
		err = call(`"qmp_capabilities"`)
	}
	for _, line := range lines {
		if err == nil {
			err = call(fmt.Sprintf(`"human-monitor-command","arguments":{"command-line":%q}`, line))
		}
	}
	return strings.TrimSpace(output), err
}

// stamp returns what the firmware noted in a running VM's RAM.
func (l *lab) stamp(name string) (stamp uint64) {
	l.TB.Helper()
	harness.Eventually(l.TB, "the firmware to run", func() bool {
		_, word, _ := strings.Cut(harness.Must[string](l.TB)(l.human(name, fmt.Sprintf("xp /1wx %d", stampAddress))), ": ")
		stamp = harness.Must[uint64](l.TB)(strconv.ParseUint(word, 0, 32))
		return stamp != 0
	})
	return stamp
}

// unrest says why the directory is not at rest. At rest, its only processes are the QEMUs,
// supervisors, networks and mounts of running VMs, and the fetcher of a layer that is not whole. No guest is paused.
func (l *lab) unrest() error {
	before := l.Processes()
	var expected []process.ID
	if len(l.Files("downloads")) > 0 && !l.store.Layers.Has(l.kit.lazyLayer) {
		expected = l.Fetchers()
	}
	for _, r := range l.records() {
		run, _ := supervisor.ReadRun(l.store.Dir.Machine(r.Name))
		if r.Saved != nil || !run.QEMU.Alive() {
			continue
		}
		if r.Owner != (process.ID{}) && !r.Owner.Alive() {
			return fmt.Errorf("the job's vm %q is still there", r.Name)
		}
		if status, err := l.human(r.Name, "info status"); status != "VM status: "+string(qemu.Running) {
			return fmt.Errorf("vm %q is not running: %s", r.Name, fmt.Sprint(status, err))
		}
		expected = append(expected, run.QEMU, run.Supervisor, run.Network)
		for _, server := range run.Mounts {
			expected = append(expected, server.Process)
		}
		for _, p := range before { // it waits for a guest that may never boot
			if len(p.Args) > 1 && p.Args[1] == supervisor.RemountCommand && p.Args[len(p.Args)-1] == r.Name {
				expected = append(expected, p.ID)
			}
		}
	}
	for _, p := range append(before, l.Processes()...) {
		if !slices.Contains(expected, p.ID) {
			return fmt.Errorf("process %d is an orphan: %.60q", p.PID, p.Args[:min(len(p.Args), 5)])
		}
	}
	return nil
}

// awaitRest waits for supervisors and finishers to finish what a command left to them.
func (l *lab) awaitRest() {
	l.TB.Helper()
	var unrest error
	defer func() {
		if unrest != nil {
			l.TB.Log(unrest)
		}
	}()
	harness.Eventually(l.TB, "the state directory to come to rest", func() bool {
		unrest = l.unrest()
		return unrest == nil
	})
}

// checkNoGarbage walks the directory by itself, rather than ask gc whether it has missed anything.
func (l *lab) checkNoGarbage() {
	l.TB.Helper()
	needed := []string{"format", "limits.json", "queue", "locks/store", "loaders/installed.json", "loaders/" + l.installedLoader()}
	needed = append(needed, l.neededDownloads()...)
	for _, r := range l.records() {
		needed = append(needed, "machines/"+r.Name, "loaders/"+string(r.Hardware.Loader))
		for _, file := range []state.MachineFile{state.BootDisk, state.CommandSocket, state.EventSocket, state.LinkSocket, state.NetworkSocket, state.SupervisorSocket, state.MountSocket(0)} {
			if _, err := os.Lstat(l.store.Dir.Machine(r.Name).Path(file)); err == nil && l.state(r.Name) != spec.Running {
				l.TB.Errorf("the %s of vm %q is garbage", file, r.Name)
			}
		}
		if secrets, _ := os.ReadFile(l.store.Dir.Machine(r.Name).Path(state.Secrets)); bytes.Contains(secrets, []byte(`"pending"`)) {
			l.TB.Errorf("vm %q has two logins", r.Name)
		}
		for _, file := range r.Files() {
			needed = append(needed, "layers/"+string(file), "layers/"+string(file)+".seal")
		}
	}
	for _, img := range l.images() {
		for _, file := range img.Files() {
			needed = append(needed, "layers/"+string(file), "layers/"+string(file)+".seal")
		}
	}
	if partial, _ := filepath.Glob(filepath.Join(l.home, "*.partial")); partial != nil {
		l.TB.Errorf("%s is garbage", partial)
	}
	harness.Check(l.TB, filepath.WalkDir(l.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == l.Dir || slices.Contains(l.store.Dir.Folders(), path) {
			return err
		}
		parts := strings.Split(strings.TrimPrefix(path, l.Dir+"/"), "/")
		if len(parts) == 2 && parts[0] == "downloads" && slices.Contains(needed, "downloads/"+parts[1]) {
			return fs.SkipDir // its fetcher may be writing there
		}
		kept := slices.Contains([]string{"images", "intake", "failures", "jobs"}, parts[0])
		if strings.HasPrefix(entry.Name(), ".tmp-") || !kept && !slices.Contains(needed, strings.Join(parts[:min(len(parts), 2)], "/")) {
			l.TB.Errorf("%s is garbage", strings.Join(parts, "/"))
		}
		return nil
	}))
}

package suspend

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

func recordPath(h *harness.Host, name string) (state.Dir, string) {
	dir := harness.Must[state.Dir](h.TB)(state.Open(h.Dir))
	return dir, dir.Machine(name).Path(state.Record)
}

func readRecord(h *harness.Host, name string) store.Record {
	_, path := recordPath(h, name)
	return harness.Must[store.Record](h.TB)(state.ReadRecord[store.Record](path, 1))
}

func writeRecord(h *harness.Host, name string, record store.Record) {
	dir, path := recordPath(h, name)
	harness.Check(h.TB, state.WriteRecord(dir, path, record))
}

func wantState(h *harness.Host, name string, want spec.State) {
	h.TB.Helper()
	if got := h.Inspect(name).State; got != want {
		h.TB.Fatalf("vm %q is %s, want %s", name, got, want)
	}
}

// The subtests share one boot, and each has a copy of the suspended VM.
// /run is in the guest's RAM, and the home directory on its disk.
func TestSuspendAndWarmClones(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithDirectBoot()
	h.Boot("mac", "--suspendable", "--memory", "2G", "--ssh-user", "admin", "--ssh-password", "admin")
	h.Prints("2", "vm", "exec", "--sudo", "mac", "--", "sh", "-c", "echo 1 >/sys/devices/system/cpu/cpu1/online; nproc")
	h.Shell("mac", "echo ram | sudo tee /run/note; echo disk >file; sleep 86400 >/dev/null 2>&1 </dev/null & echo $! >pid")
	// A plain file in the device's place shows what a resume feeds it.
	h.Shell("mac", "sudo sh -c 'mv /dev/random /dev/random.real; : >/dev/random; date -u 010100002001.00'")

	h.Prints("mac", "vm", "suspend", "mac")
	if info := h.Inspect("mac"); info.State != spec.Suspended || info.PID != 0 || info.LastExit.Reason != supervisor.Suspended || len(h.Processes()) > 0 {
		t.Fatalf("after the suspend: %+v, with processes %v", info, h.Processes())
	}
	if logs := h.OK("vm", "logs", "mac"); !strings.HasSuffix(logs, "the VM ended: suspended") {
		t.Errorf("the log of a suspended VM:\n%s", logs)
	}
	h.Prints("mac", "vm", "suspend", "mac")

	for name, test := range map[string]func(*harness.Host){
		"a mismatch is refused":                                refusesMismatches,
		"old RAM never meets a changed disk":                   oldRAMNeverMeetsAChangedDisk,
		"a resume sets the clock and feeds entropy":            resumeSetsClockAndEntropy,
		"warm clones differ in nothing that the guest knows":   warmClonesKeepTheHardware,
		"warm clones share, and never see each other's writes": warmClonesShareRAM,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(h.Copy(t))
		})
	}
}

// wantGuestState checks the guest's note in RAM, its file on disk, and that its process is alive.
func wantGuestState(h *harness.Host, name, want string) {
	h.TB.Helper()
	got := h.Shell(name, `cat /run/note file; kill -0 "$(cat pid)" && echo alive`)
	if got != want+"\nalive" {
		h.TB.Errorf("vm %q has %q, want %q and its process alive", name, got, want)
	}
}

// entropy returns the length and the digest of what a resume has fed the guest.
func entropy(h *harness.Host, name string) string {
	return h.Shell(name, "wc -c </dev/random; md5sum </dev/random")
}

func oldRAMNeverMeetsAChangedDisk(h *harness.Host) {
	h.OK("vm", "snapshot", "mac", "--tag", "s")
	h.OK("vm", "commit", "mac", "kept:1")
	h.OK("vm", "clone", "mac", "--name", "cold")
	wantState(h, "cold", spec.Stopped)
	h.OK("vm", "rm", "cold")
	for _, line := range []string{"restore mac", "compact mac", "set mac --cpus 4", "set mac --storage 3G", "set mac --ssd"} {
		h.Says(4, "is suspended", append([]string{"vm"}, strings.Fields(line)...)...)
	}
	h.Says(0, "keeps its RAM", "vm", "stop", "mac")
	h.OK("gc")
	h.OK("verify")
	wantState(h, "mac", spec.Suspended)
}

func resumeSetsClockAndEntropy(h *harness.Host) {
	before := time.Now().Add(-time.Minute).Unix()
	h.OK("vm", "start", "--wait", "mac")
	wantGuestState(h, "mac", "ram\ndisk")
	clock := harness.Must[int64](h.TB)(strconv.ParseInt(h.Shell("mac", "date +%s"), 10, 64))
	if clock < before || !strings.HasPrefix(entropy(h, "mac"), "64\n") {
		h.TB.Errorf("the guest's clock is %s, and it was fed %q", time.Unix(clock, 0), entropy(h, "mac"))
	}
	if saved := slices.ContainsFunc(h.Files("layers"), func(name string) bool { return !strings.Contains(name, ".qcow2") }); saved {
		h.TB.Errorf("saved RAM outlives the resume: %q", h.Files("layers"))
	}
}

func warmClonesKeepTheHardware(h *harness.Host) {
	h.OK("vm", "snapshot", "mac", "--tag", "s")
	for _, flags := range []string{"--cpus 4", "--memory 1G", "--storage 3G", "--data-disk size=1G", "--model MacPro7,1", "--tag s", "--net bridge --bridge br0"} {
		h.Says(2, "warm", append([]string{"vm", "clone", "--warm", "mac"}, strings.Fields(flags)...)...)
	}
}

func warmClonesShareRAM(h *harness.Host) {
	h.Says(0, "preparing the RAM", "vm", "clone", "--warm", "mac", "--name", "a", "--wait")
	h.Prints("b", "vm", "clone", "--warm", "mac", "--name", "b")
	wantState(h, "b", spec.Suspended)
	saved := readRecord(h, "b")
	ram := filepath.Join(h.Dir, "layers", string(saved.Saved.RAM))
	stamp := harness.Must[os.FileInfo](h.TB)(os.Stat(ram)).ModTime()
	usage := harness.JSON[gc.Usage](h, "df", "-o", "json").Items
	use := usage[slices.IndexFunc(usage, func(u gc.Use) bool { return u.Kind == gc.KindRAM })]
	if use.Size < 20*size.MiB || use.Size > 512*size.MiB || use.Frees != 0 {
		h.TB.Errorf("df on 2 GiB of RAM, mostly untouched and held by two VMs: %+v", use)
	}
	if h.Inspect("a").SMBIOS != h.Inspect("mac").SMBIOS {
		h.TB.Error("a warm clone has another identity")
	}

	h.Shell("a", "echo a-ram | sudo tee /run/note; echo a-disk >file; sync")
	h.Prints("ram\ndisk", "vm", "clone", "--warm", "--rm", "mac", "--", "cat", "/run/note", "file")
	h.OK("vm", "start", "--wait", "mac")
	wantGuestState(h, "mac", "ram\ndisk")
	h.Shell("mac", "echo mac-ram | sudo tee /run/note; echo mac-disk >file; sync")
	if now := harness.Must[os.FileInfo](h.TB)(os.Stat(ram)).ModTime(); !now.Equal(stamp) {
		h.TB.Error("a running VM writes to the saved RAM")
	}
	h.OK("vm", "rm", "mac")
	h.OK("gc")
	h.OK("vm", "start", "--wait", "b")
	wantGuestState(h, "b", "ram\ndisk")
	wantGuestState(h, "a", "a-ram\na-disk")
	if entropy(h, "a") == entropy(h, "b") {
		h.TB.Error("two clones were fed the same entropy")
	}

	// A warm clone can be a source in its turn.
	h.OK("vm", "rm", "b")
	h.OK("vm", "suspend", "a")
	h.Prints("a-ram\na-disk", "vm", "clone", "--warm", "--rm", "a", "--", "cat", "/run/note", "file")
}

// refusesMismatches plays a changed host by changing what the saved state says of the old one.
func refusesMismatches(h *harness.Host) {
	const unsealed = "0000000000000000.stream"
	harness.Check(h.TB, os.WriteFile(filepath.Join(h.Dir, "layers", unsealed), []byte("no stream"), 0o600))
	for words, change := range map[string]func(*store.Saved){
		"(pc-i440fx-7.2-machine)": func(s *store.Saved) { s.QEMU.Machine = "pc-i440fx-7.2-machine" },
		"QEMU did not start":      func(s *store.Saved) { s.QEMU.Machine = "pc-q35-99.9-machine" },
		"suspended under kvm":     func(s *store.Saved) { s.Boot.Accel = "kvm" },
		"another CPU model":       func(s *store.Saved) { s.Boot.CPU = "Penryn" },
		"loader has changed":      func(s *store.Saved) { s.Boot.Loader = "other" },
		"disks have changed":      func(s *store.Saved) { s.Disks[1].Layers = s.Disks[1].Layers[:1] },
		"QEMU could not load it":  func(s *store.Saved) { s.Stream = unsealed },
	} {
		good := readRecord(h, "mac")
		bad := readRecord(h, "mac")
		change(bad.Saved)
		writeRecord(h, "mac", bad)
		if said := h.Says(4, words, "vm", "start", "mac").Stderr; !strings.Contains(said, "`vm stop --force mac` discards its RAM") {
			h.TB.Errorf("no way to boot cold in %q", said)
		}
		wantState(h, "mac", spec.Suspended)
		writeRecord(h, "mac", good)
	}
}

func TestSuspendNeedsARunningSuspendableVM(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	h.Says(4, "not made with --suspendable", "vm", "suspend", "mac")
	h.OK("vm", "stop", "--force", "mac")
	h.OK("vm", "set", "mac", "--suspendable")
	h.Says(4, "is not running", "vm", "suspend", "mac")

	// A write behind the tool's back is caught too, once the disks are frozen.
	h.OK("vm", "start", "mac")
	h.OK("vm", "suspend", "mac")
	harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", "write 0 4k", h.Inspect("mac").Disk)
	h.Says(4, "its disks have changed", "vm", "start", "mac")
	h.Says(4, "its disks have changed", "vm", "clone", "--warm", "mac")
	h.OK("vm", "stop", "--force", "mac")
	h.OK("vm", "start", "mac")
}

// Earlier releases left the ACPI sleep states on, and RAM that they saved must still resume.
func TestRAMSavedWithSleepStatesResumes(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithDirectBoot()
	const bootID, sleepStates = "cat /proc/sys/kernel/random/boot_id", "sudo dmesg | grep -o 'supports S0[ S0-5]*'"
	earlier := h.WithQEMUWrapper(`for arg; do shift; case $arg in ICH9-LPC.disable_s?=1) arg=${arg%1}0 ;; esac; set -- "$@" "$arg"; done`)
	earlier.Boot("mac", "--suspendable", "--ssh-user", "admin", "--ssh-password", "admin")
	if got := h.Shell("mac", sleepStates); got != "supports S0 S3 S4 S5" {
		t.Fatalf("the earlier hardware %s", got)
	}
	before := h.Shell("mac", bootID)
	h.OK("vm", "suspend", "mac")

	h.OK("vm", "start", "--wait", "mac")
	if after := h.Shell("mac", bootID); after != before {
		t.Errorf("the guest booted again: %s became %s", before, after)
	}
	h.OK("vm", "stop", "mac")
	h.OK("vm", "start", "--wait", "mac")
	if got := h.Shell("mac", sleepStates); got != "supports S0 S5" {
		t.Errorf("today's hardware %s", got)
	}
}

func TestForcingDiscardsTheRAM(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t), "--suspendable", "--memory", "128")...)
	h.OK("vm", "suspend", "mac")
	h.OK("vm", "clone", "--warm", "mac", "--name", "a", "--start")
	h.OK("vm", "clone", "--warm", "mac", "--name", "b", "--start")
	h.OK("vm", "suspend", "a", "b")
	// A clone turns the RAM of "a" into a file, while that of "b" stays a stream.
	h.OK("vm", "clone", "--warm", "a", "--name", "c")
	h.OK("vm", "rm", "mac", "c")

	h.OK("vm", "stop", "--force", "a")
	h.OK("vm", "snapshot", "b")
	h.OK("vm", "restore", "--force", "b")
	wantState(h, "a", spec.Stopped)
	wantState(h, "b", spec.Stopped)
	if a, b := h.Inspect("a").LastExit, h.Inspect("b").LastExit; a.Reason != supervisor.Killed || b.Reason != supervisor.Killed {
		t.Errorf("they ended as %s and %s", a, b)
	}
	if usage := h.OK("df"); strings.Contains(usage, "\nram") {
		t.Errorf("df:\n%s", usage)
	}
	h.OK("vm", "rm", "a", "b")
	h.NoVMLeft()
}

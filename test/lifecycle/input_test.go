package lifecycle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/process"
	"cocoon-macos/test/harness"
)

func TestBadFlagsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	h, disk := harness.New(t), harness.BlankDisk(t)
	five := strings.Repeat("--data-disk size=1G ", 5)
	for flags, words := range map[string]string{
		"--cpus 3": "must be even", "--cpus 0": "must be even", "--cpus two": "not a valid number",
		"--memory 8": "8 MiB of memory is impossible", "--memory lots": "not a size", "--memory 9T": "impossible",
		"--storage 100": "impossible", "--storage 65T": "impossible", "--storage -1G": "not a size",
		"--name ../x": "not a valid name", "--name " + strings.Repeat("a", 64): "not a valid name",
		"--data-disk size=1M": "impossible", "--data-disk name=a": "has no size", "--data-disk size=1G,fs=apfs": "not known",
		"--data-disk size=1G,name=a --data-disk size=1G,name=a": `already has a disk named "a"`, five: "at most 4 data disks",
		"--accel hvf": "auto, kvm or tcg", "--net wifi": "wifi", "--model iPhone": "iPhone", "--osk short": "64 plain characters",
		"--ssh-port 70000": "70000", "--ssh-port 2222 -p 2222:80": "given twice", "--offline -p 53:53/udp": "could never answer",
		"--vnc 1 --vnc-password 123456789": "at most 8", "--vnc 60000": "from 0 to 59635", "--vnc 1 --vnc-listen 0.0.0.0": "all interfaces",
		"--boot-args=-v": "boots without it", "--ssh-key /no/such/key": "/no/such/key", "--ovmf-vars " + disk: "not UEFI firmware",
		"--colour red": "unknown flag", "extra": "one too many",
	} {
		h.Says(2, words, slices.Concat([]string{"vm", "run", disk}, strings.Fields(flags))...)
	}
	h.Says(2, "name an image", "vm", "create")
	h.Says(2, `did you mean "start"`, "vm", "sttart")
	h.Says(3, "there is no file /no/such/loader", "vm", "create", disk, "--opencore", "/no/such/loader")
	h.With("PATH=/nonexistent").Says(1, "apt-get install "+process.QEMU.Package, "vm", "create", disk)
	h.With("COCOON_MACOS_LOG_LEVEL=loud").Says(2, "debug, info, warn or error", "vm", "ls")
	if host.KVM() != nil {
		h.Says(1, "KVM is unusable", "vm", "run", disk, "--accel", "kvm")
	}
	if _, err := os.Stat(h.Dir); err == nil {
		t.Error("the state directory was made")
	}
}

func TestBadDisksLeaveNothing(t *testing.T) {
	t.Parallel()
	h, dir := harness.New(t), t.TempDir()
	text, pointer := filepath.Join(dir, "notes.qcow2"), filepath.Join(dir, "pointer.qcow2")
	harness.Check(t, os.WriteFile(text, []byte(strings.Repeat("not a disk\n", 1000)), 0o600))
	harness.Tool(t, "qemu-img", "create", "-f", "qcow2", "-u", "-b", text, "-F", "raw", pointer, "64M")
	h.Says(2, "notes.qcow2", "vm", "create", text)
	h.Says(2, "points at the host file", "vm", "create", pointer)
	h.Says(2, "points at the host file", "vm", "create", harness.BlankDisk(t), "--ovmf-vars", pointer)
	h.Says(2, "can only grow", "vm", "create", harness.BlankDisk(t), "--storage", "32M")
	h.Says(3, "tahoe", "vm", "create", "tahoe")
	h.NoVMLeft()
}

func TestUpstreamsVMsAreLeftAlone(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	theirs := filepath.Join(h.Dir, "vms", "mac")
	harness.Check(t, os.MkdirAll(theirs, 0o755))
	h.Says(4, "belongs to cocoonstack/cocoon-macos", harness.Small("create", "mac", harness.BlankDisk(t))...)
	h.Says(4, "belongs to cocoonstack/cocoon-macos", "vm", "rm", "--force", "mac")
	h.OK(harness.Small("create", "ours", harness.BlankDisk(t))...)
	h.OK("gc")
	harness.Must[os.FileInfo](t)(os.Stat(theirs))
}

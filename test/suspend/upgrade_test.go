package suspend

import (
	"os"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

// An older QEMU is played by an older machine type, which is all that a newer one knows of it.
func TestRAMResumesOnItsOwnMachineType(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	older := h.WithQEMUWrapper(`set -- "${@/#q35,/pc-q35-7.0,}"`)
	older.OK(harness.Small("run", "mac", harness.BlankDisk(t), "--suspendable", "--memory", "128")...)
	for range 2 {
		h.OK("vm", "suspend", "mac")
		if got := readRecord(h, "mac").Saved.QEMU.Machine; got != "pc-q35-7.0-machine" {
			t.Fatalf("the guest was saved as %s", got)
		}
		h.OK("vm", "clone", "--warm", "mac", "--start")
		h.OK("vm", "start", "mac")
	}
}

// The firmware's content is part of the saved guest, so a resumed guest never runs the upgraded file.
func TestRAMResumesWithItsOwnFirmware(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.WithResettingFirmware().OK(harness.Small("run", "mac", harness.BlankDisk(t), "--suspendable", "--memory", "128")...)
	h.OK("vm", "suspend", "mac")
	h.WithHaltingFirmware().OK("vm", "start", "mac")
	harness.Eventually(t, "the old firmware's resets", func() bool { return strings.Count(h.OK("vm", "logs", "mac"), "reset") >= 2 })
}

func TestRAMSurvivesAnUpgradeOfQEMU(t *testing.T) {
	t.Parallel()
	path := os.Getenv("COCOON_TEST_NEWER_QEMU")
	if path == "" {
		t.Skip("it needs a second QEMU; docs/development.md says how to give one in COCOON_TEST_NEWER_QEMU")
	}
	h := harness.New(t)
	newer := h.WithQEMUWrapper(`exec "$COCOON_TEST_NEWER_QEMU" "$@"`)
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	h.Boot("mac", "--suspendable")
	before := h.Shell("mac", bootID)
	h.OK("vm", "suspend", "mac")
	h.OK("vm", "commit", "--warm", "mac", "warm")
	newer.Prints(before, "vm", "run", "--warm", "--rm", "warm", "--", "sh", "-c", bootID)
	h.OK("vm", "start", "--wait", "mac")
	h.OK("vm", "suspend", "mac") // its RAM is a stream again
	older := readRecord(h, "mac").Saved.QEMU

	newer.OK("vm", "start", "--wait", "mac")
	newer.OK("vm", "suspend", "mac")
	if now := readRecord(h, "mac").Saved.QEMU; now.Version == older.Version || now.Machine != older.Machine {
		t.Errorf("the guest was saved by %v, and then by %v", older, now)
	}
	newer.Prints(before, "vm", "clone", "--warm", "--rm", "mac", "--", "sh", "-c", bootID)
}

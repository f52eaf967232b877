package boot

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// runAndWait returns the arguments of a run that waits for longer than a failed boot should take.
func runAndWait(disk string, flags ...string) []string {
	return harness.Small("run", "mac", disk, append(flags, "--wait", "--wait-timeout", harness.Patience.String())...)
}

func TestEveryWaitEndsWhenThereIsNothingToBoot(t *testing.T) {
	t.Parallel()
	const reason = `vm "mac" failed to boot: the firmware found nothing to boot`
	h := harness.New(t)
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	result := h.Says(1, reason, "vm", "start", "mac", "--wait", "--wait-timeout", harness.Patience.String())
	if strings.Contains(result.Stderr, "waiting for") || strings.ContainsAny(result.Stderr, "\r\x1b") {
		t.Errorf("a stage was drawn off a terminal: %q", result.Stderr)
	}
	h.Says(1, reason, "vm", "wait", "mac")
	h.Says(125, reason, "vm", "exec", "mac", "--", "true")
	if state := h.Inspect("mac").State; state != spec.Running {
		t.Errorf("the VM is %s, and cannot be looked at", state)
	}
}

func TestACrashInTheLoaderEndsTheWait(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	result := h.Says(1, "the firmware or the loader crashed: X64 Exception Type - 06(#UD", runAndWait(harness.CrashingDisk(t))...)
	if !strings.Contains(result.Stderr, "a screenshot and its logs are in ") {
		t.Errorf("nothing was kept: %s", result.Stderr)
	}
	h.NoVMLeft()
}

func TestAResetLoopEndsTheWaitUnlessThereIsAnInstaller(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithResettingFirmware()
	disk := harness.BlankDisk(t)
	h.Says(1, "the guest reset 5 times in 2 minutes", runAndWait(disk)...)

	h.OK(harness.Small("run", "installing", disk, "--installer", disk)...)
	harness.Eventually(t, "five resets of the installer", func() bool {
		return strings.Count(h.OK("vm", "logs", "installing"), "the guest was reset") >= 5
	})
	h.Says(124, "did not answer SSH within 5s", "vm", "wait", "installing", "--timeout", "5s")
}

// TestRealOpenCoreHalts takes a driver away from a loader, and turns on the log without which OpenCore ignores errors.
func TestRealOpenCoreHalts(t *testing.T) {
	loader := os.Getenv("COCOON_TEST_OPENCORE")
	if loader == "" {
		t.Skip("OpenCore is not in the repository; set COCOON_TEST_OPENCORE to a loader's absolute path")
	}
	h := harness.New(t).With("COCOON_MACOS_OPENCORE=")
	h.OK("firmware", "install", "--from", loader)
	configs := harness.Must[[]string](t)(filepath.Glob(filepath.Join(h.Dir, "*", "*", "EFI", "OC", "config.plist")))
	if len(configs) != 1 {
		t.Fatalf("the installed loaders are %q", configs)
	}
	// The stored loader is changed, since a source like this would be refused.
	harness.Check(t, os.Remove(filepath.Join(filepath.Dir(configs[0]), "Drivers", "OpenRuntime.efi")))
	config := harness.Must[[]byte](t)(os.ReadFile(configs[0]))
	config = regexp.MustCompile(`(<key>Target</key>\s*<integer>)\d+`).ReplaceAll(config, []byte("${1}3"))
	harness.Check(t, os.WriteFile(configs[0], config, 0o644))

	h.Says(1, "OpenCore halted: OC: Driver OpenRuntime.efi at ", runAndWait(harness.SilentDisk(t))...)
}

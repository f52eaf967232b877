package boot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/host"
	"cocoon-macos/test/harness"
)

// doctor returns the checks by name, and checks that the exit code and the remedies fit them.
func doctor(h *harness.Host) map[string]host.Check {
	result := h.Run("doctor", "-o", "json")
	var list []host.Check
	harness.Check(h.TB, json.Unmarshal([]byte(result.Stdout), &list))
	checks := map[string]host.Check{}
	code := 0
	for _, check := range list {
		checks[check.Name] = check
		if check.Status == host.Fail {
			code = 1
		}
		if (check.Status == host.OK) != (check.Remedy == "") {
			h.TB.Errorf("the remedy does not fit: %+v", check)
		}
	}
	if result.Code != code {
		h.TB.Errorf("doctor exited with %d for %+v", result.Code, list)
	}
	return checks
}

func TestDoctor(t *testing.T) {
	h := harness.New(t)
	checks := doctor(h)
	for name, status := range map[string]host.Status{"qemu": host.OK, "ovmf": host.OK, "mtools": host.OK, "opencore": host.Warn} {
		if checks[name].Status != status {
			t.Errorf("%s: got %+v, want %s", name, checks[name], status)
		}
	}
	if (checks["kvm"].Status == host.OK) != (host.KVM() == nil) {
		t.Errorf("doctor says %+v, and a start would find %v", checks["kvm"], host.KVM())
	}
	if result := h.With("PATH=").Says(1, "qemu, qemu-img, mtools", "doctor"); !strings.Contains(result.Stdout, "apt-get install qemu-system-x86") {
		t.Errorf("no remedy in:\n%s", result.Stdout)
	}
	if _, err := os.Stat(h.Dir); err == nil {
		t.Error("doctor made the state directory")
	}
}

func TestAVMKeepsItsLoader(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware().With("COCOON_MACOS_OPENCORE=")
	h.Says(3, "does not exist", "firmware", "install", "--from", filepath.Join(t.TempDir(), "gone.iso"))
	h.Says(2, "no EFI folder", "firmware", "install", "--from", t.TempDir())
	h.Says(2, "firmware install --from URL", harness.Small("create", "mac", harness.BlankDisk(t), "--opencore", "http://127.0.0.1:1/a.iso")...)
	source := harness.MockLoader(t, "first")
	first := h.OK("firmware", "install", "--from", source)
	if check := doctor(h)["opencore"]; check.Status != host.OK || check.Detail != source {
		t.Errorf("got %+v", check)
	}
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)

	harness.Check(t, os.RemoveAll(source))
	second := h.OK("firmware", "install", "--from", harness.MockLoader(t, "second"))
	h.OK("gc")
	h.OK("vm", "start", "mac", "--boot-args", "-v")
	volume := filepath.Join(h.Dir, "machines", "mac", "boot.img") + "@@1M"
	config := harness.Tool(t, "mtype", "-i", volume, "::EFI/OC/config.plist")
	if build := harness.Tool(t, "mtype", "-i", volume, "::EFI/OC/OpenCore.efi"); build != "first" ||
		!strings.Contains(config, h.Inspect("mac").SMBIOS.Serial) || !strings.Contains(config, "keepsyms=1 -v") {
		t.Errorf("the boot disk has the %s build, with\n%s", build, config)
	}

	h.OK("vm", "rm", "mac")
	if swept := h.OK("gc"); !strings.Contains(swept, first) || strings.Contains(swept, second) {
		t.Errorf("gc should remove %s alone:\n%s", first, swept)
	}
}

func TestAnInstallerGetsAPickerOnceTheDiskIsWritten(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK("vm", "create", "--name", "mac", "--cpus", "2", "--memory", "512", "--opencore", harness.MockLoader(t, "any"),
		"--installer", harness.BlankDisk(t), "--storage", "1G")
	startShows := func(shown bool, timeout int, flags ...string) {
		t.Helper()
		h.OK(append([]string{"vm", "start", "mac"}, flags...)...)
		defer h.OK("vm", "stop", "--force", "mac")
		config := harness.Tool(t, "mtype", "-i", filepath.Join(h.Dir, "machines", "mac", "boot.img")+"@@1M", "::EFI/OC/config.plist")
		want := fmt.Sprintf("<key>ShowPicker</key><%t/><key>Timeout</key><integer>%d</integer>", shown, timeout)
		if !strings.Contains(strings.Join(strings.Fields(config), ""), want) {
			t.Errorf("no %s in\n%s", want, config)
		}
	}
	startShows(false, 5)
	startShows(true, 0, "--show-picker")

	harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", "write 1M 4k", h.Inspect("mac").Disk)
	h.OK("vm", "snapshot", "mac") // the write is now beneath an empty top
	startShows(true, 10)

	h.OK("vm", "set", "mac", "--installer", "none")
	startShows(false, 5)
}

func TestAQEMUWithoutIOUringRuns(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	limited := h.WithQEMUWrapper(`case "$*" in *io_uring*) echo "Parameter 'aio' does not accept value 'io_uring'" >&2; exit 1 ;; esac`)
	if check := doctor(limited)["qemu"]; check.Status != host.OK || !strings.Contains(check.Detail, "not io_uring") {
		t.Errorf("doctor says %+v", check)
	}
	limited.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	limited.OK("vm", "stop", "--force", "mac")

	// The host's own QEMU gets io_uring exactly when doctor says so.
	h.OK("vm", "start", "mac")
	arguments := harness.Must[[]byte](t)(os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", h.Inspect("mac").PID)))
	if detail := doctor(h)["qemu"].Detail; strings.Contains(detail, "use io_uring") != bytes.Contains(arguments, []byte("io_uring")) {
		t.Errorf("doctor says %q, and QEMU has %q", detail, arguments)
	}
}

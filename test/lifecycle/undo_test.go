package lifecycle

import (
	"image/png"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func awaitRunning(t *testing.T, h *harness.Host, name string) {
	t.Helper()
	harness.Eventually(t, "the VM to run", func() bool { return strings.Contains(h.Run("vm", "inspect", name).Stdout, `"running"`) })
}

func TestRunIsAllOrNothing(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	disk := harness.BlankDisk(t)
	free := harness.FreePort(t)
	run := func(flags ...string) []string {
		return harness.Small("run", "mac", disk, append(flags, "--ssh-port", strconv.Itoa(free))...)
	}
	nothingLeft := func() {
		t.Helper()
		h.NoVMLeft()
		if layers := h.Files("layers"); len(layers) > 0 || harness.Greeting(free) != "" {
			t.Errorf("the port is open, or layers are left: %q", layers)
		}
	}

	_, taken := harness.Listen(t)
	h.Says(4, "VNC port "+strconv.Itoa(taken)+" on 127.0.0.1 is already in use", run("--vnc", strconv.Itoa(taken-5900))...)
	nothingLeft()

	h.WithQEMUWrapper("echo 'qemu: out of tea' >&2; exit 1").Says(1, "QEMU did not start: qemu: out of tea", run()...)
	nothingLeft()

	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		waiting := h.Start(h.Command(run("--wait")...))
		awaitRunning(t, h, "mac")
		harness.Check(t, waiting.Process.Signal(signal))
		if result := waiting.Result(); result.Code != code || result.Stdout != "" {
			t.Errorf("after %v: %+v", signal, result)
		}
		nothingLeft()
	}

	// Cancelled while QEMU is being started.
	stuck := h.WithQEMUWrapper(`[[ $* == *-version* ]] || exec tail -f /dev/null`)
	launching := stuck.Start(stuck.Command(run()...))
	harness.Eventually(t, "the supervisor and its child", func() bool {
		return slices.ContainsFunc(h.Processes(), func(p harness.Process) bool { return p.Args[0] == "tail" })
	})
	harness.Check(t, launching.Process.Signal(syscall.SIGINT))
	launching.Result()
	nothingLeft()

	h.OK(run()...)
}

func TestABootThatNeverAnswersLeavesDiagnostics(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	result := h.Says(124, "did not answer SSH within 2s", harness.Small("run", "mac", harness.SilentDisk(t), "--wait", "--wait-timeout", "2s")...)
	h.NoVMLeft()
	_, folder, _ := strings.Cut(strings.TrimSpace(result.Stderr), "a screenshot and its logs are in ")
	screen := harness.Must[*os.File](t)(os.Open(filepath.Join(folder, "screen.png")))
	defer screen.Close()
	if picture, err := png.Decode(screen); err != nil || picture.Bounds().Dx() < 640 {
		t.Errorf("the screenshot is no screen: %v", err)
	}
	if logs, err := os.ReadFile(filepath.Join(folder, "logs.txt")); !strings.Contains(string(logs), "QEMU runs as pid") {
		t.Errorf("the logs hold %q (%v)", logs, err)
	}
}

func TestAFailedStartLeavesTheVM(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	listener, port := harness.Listen(t)
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t), "--ssh-port", strconv.Itoa(port))...)
	before := h.Inspect("mac")
	failedWith := func(reason string, since time.Time) {
		t.Helper()
		if failed := h.Inspect("mac").FailedStart; failed == nil || !strings.Contains(failed.Reason, reason) || failed.At.Before(since) {
			t.Errorf("the failed start is %+v, want %q after %s", failed, reason, since)
		}
	}
	began := time.Now()
	h.Says(4, "already in use", "vm", "start", "mac")
	failedWith("already in use", began)
	harness.Check(t, listener.Close())
	h.OK("vm", "set", "mac", "--ssh-port", "auto")
	began = time.Now()
	h.WithQEMUWrapper("exit 1").Says(1, "QEMU did not start", "vm", "start", "mac")
	failedWith("QEMU did not start", began)
	h.OK("vm", "set", "mac", "--ssh-port", strconv.Itoa(port))
	after := h.Inspect("mac")
	after.FailedStart = nil
	after.LastExit = nil
	if !reflect.DeepEqual(after, before) {
		t.Errorf("the VM is now %+v, and was %+v", after, before)
	}

	h.OK("vm", "set", "mac", "--ssh-port", "auto")
	h.Says(124, "did not answer SSH within 1s", "vm", "start", "--wait", "--wait-timeout", "1", "mac")
	if info := h.Inspect("mac"); info.State != spec.Running || info.SSHPort == 0 {
		t.Errorf("after a wait in vain: %+v", info)
	}
	failedWith("did not answer SSH within 1s", began)
	h.Says(124, "did not answer SSH", "vm", "start", "--wait", "--wait-timeout", "100ms", "mac") // it is running already
	failedWith("did not answer SSH within 100ms", began)
	h.OK("vm", "start", "mac")
	if failed := h.Inspect("mac").FailedStart; failed != nil {
		t.Errorf("a later start still shows %+v", failed)
	}
	h.Says(124, "did not stop within", "vm", "wait", "--for", "stopped", "--timeout", "100ms", "mac")
}

func TestACrashIsReportedWithQEMUsLastError(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	wordy := h.WithQEMUWrapper(`ulimit -c 0; echo "qemu: assertion failed: tea != NULL" >&2`)
	waiting := wordy.Start(wordy.Command(harness.Small("run", "mac", harness.BlankDisk(t), "--wait")...))
	awaitRunning(t, h, "mac")
	abort := func() { harness.Check(t, syscall.Kill(h.Inspect("mac").PID, syscall.SIGABRT)) }
	abort()
	if result := waiting.Result(); result.Code != 1 || !strings.Contains(result.Stderr, "ended before it answered SSH (crash: qemu: assertion failed") {
		t.Errorf("run --wait: %+v", result)
	}
	h.NoVMLeft()

	wordy.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	abort()
	h.OK("vm", "wait", "--for", "stopped", "mac")
	if exit := wantExit(t, h, "mac", supervisor.Crash); !strings.Contains(exit.Detail, "tea != NULL") {
		t.Errorf("the detail is %q", exit.Detail)
	}
	if logs := h.OK("vm", "logs", "mac"); !strings.Contains(logs, "qemu: qemu: assertion failed") || strings.Contains(logs, "TCG doesn't support") {
		t.Errorf("logs:\n%s", logs)
	}
}

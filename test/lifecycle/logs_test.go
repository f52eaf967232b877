package lifecycle

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/test/harness"
)

func TestLogsAreCapped(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	logs := state.Machine(filepath.Join(h.Dir, "machines", "mac")).Logs()
	flood := func(lastLine string) {
		line := strings.Repeat("x", 1023) + "\n"
		for _, path := range logs {
			log := harness.Must[*os.File](t)(logfile.Append(path))
			harness.Must[int](t)(log.WriteString(strings.Repeat(line, int(2*logfile.Limit)/len(line)) + lastLine + "\n"))
			harness.Check(t, log.Close())
		}
	}
	capped := func() bool {
		for _, path := range logs {
			if state.DiskUsage(path) > logfile.Limit {
				return false
			}
		}
		return true
	}
	flood("first flood")
	harness.Eventually(t, "the supervisor to cut the logs", capped)
	shown := h.OK("vm", "logs", "mac")
	for _, label := range []string{"qemu", "serial", "event"} {
		if strings.Count(shown, label+": [earlier lines were dropped") != 1 || !strings.Contains(shown, label+": first flood") {
			t.Errorf("the %s log lacks its notice or its end", label)
		}
	}

	harness.Kill(t, h.Supervisor("mac"), syscall.SIGKILL)
	flood("second flood")
	h.OK("gc")
	if !capped() {
		t.Error("gc did not cut the logs of a VM without a supervisor")
	}
}

func TestAFailedStartShowsNothingOfAnEarlierRun(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.WithQEMUWrapper("echo earlier run >&2").OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	h.OK("vm", "stop", "--force", "mac")
	shows := func(reason, earlier string) {
		t.Helper()
		if exit := h.Inspect("mac").LastExit; exit.Reason != supervisor.Failed || !strings.Contains(exit.Detail, reason) {
			t.Errorf("the last exit is %v, want a failure with %q", exit, reason)
		}
		if logs := h.OK("vm", "logs", "mac"); !strings.Contains(logs, reason) || strings.Contains(logs, earlier) {
			t.Errorf("the logs should have %q and not %q:\n%s", reason, earlier, logs)
		}
	}
	listener, port := harness.Listen(t)
	h.OK("vm", "set", "mac", "--ssh-port", strconv.Itoa(port))
	h.Says(4, "already in use", "vm", "start", "mac")
	shows("already in use", "earlier run")
	harness.Check(t, listener.Close())
	h.OK("vm", "set", "mac", "--ssh-port", "auto")
	h.WithQEMUWrapper("echo no such device >&2; exit 1").Says(1, "no such device", "vm", "start", "mac")
	shows("no such device", "already in use")
}

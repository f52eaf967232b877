package queue

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func TestLimitsAreStoredShownAndLifted(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.OK(vm("run", "a", "--memory", "256M")...)
	shows := func(want string, flags ...string) {
		t.Helper()
		if got := strings.Join(strings.Fields(h.OK(append([]string{"limit"}, flags...)...)), " "); got != "RESOURCE USED LIMIT "+want+" VM MEMORY STATE a 256MiB running" {
			t.Errorf("limit %q shows %q, want %q", flags, got, want)
		}
	}
	shows("vms 1 none memory 256MiB none")
	if _, err := os.Stat(filepath.Join(h.Dir, "queue")); err == nil {
		t.Error("a start with no limit has used the queue")
	}
	shows("vms 1 2 memory 256MiB none", "--vms", "2")
	shows("vms 1 2 memory 256MiB 1.5GiB", "--memory", "1.5 gb")
	h.Says(invalid, "--vms must be from 1", "limit", "--vms", "-1")
	h.Says(invalid, "not a valid number", "limit", "--vms", "two")
	h.Says(invalid, "give a unit", "limit", "--vms", "5", "--memory", "16")
	shows("vms 1 none memory 256MiB 1.5GiB", "--vms", "0")

	harness.Check(t, os.WriteFile(filepath.Join(h.Dir, "limits.json"), []byte("{"), 0o600))
	h.Says(1, "with both --vms and --memory replaces them", vm("run", "b")...)
	h.Says(1, "damaged", "limit", "--vms", "1")
	shows("vms 1 none memory 256MiB none", "--vms", "0", "--memory", "0")
	h.OK(vm("run", "b")...)
}

func TestEveryStartNeedsAPlace(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.OK(vm("create", "stopped")...)
	h.OK(vm("run", "suspended", "--suspendable")...)
	h.OK("vm", "suspend", "suspended")
	h.Released().OK(vm("run", "released")...)
	h.OK("limit", "--vms", "1")

	const full = "the host's limit of 1 VM is reached"
	for _, args := range [][]string{
		vm("run", "new"),
		{"vm", "start", "stopped"},
		{"vm", "start", "suspended"},
		{"vm", "clone", "stopped", "--start"},
		{"vm", "clone", "suspended", "--warm", "--start"},
	} {
		h.Says(conflict, full+"; give --queue to wait", args...)
		h.Says(timedOut, "got no place within 1ms, since "+full, append(args, "--queue-timeout", "1ms")...)
	}
	h.Says(jobFailed, "got no place within 1ms", vm("run", "job", "--rm", "--queue-timeout", "1ms", "--", "true")...)
	h.Says(notFound, "not found", harness.Small("run", "mistyped", "bsae", "--queue-timeout", "1ms")...)
	h.OK("vm", "start", "released")
	h.expectLaunches(1, "suspended", "released")
	if left := h.Files("machines"); len(left) != 3 || len(h.Files("queue")) != 0 {
		t.Errorf("the refused starts have left %q and %q", left, h.Files("queue"))
	}
	if status := h.Inspect("suspended"); status.State != spec.Suspended || status.FailedStart != nil {
		t.Errorf("a refusal has changed the VM: %+v", status)
	}
}

func TestWhatCanNeverFitIsRefusedBeforeThePull(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--memory", "1G")
	const never, unreachable = "can never start, since it needs 2GiB of memory, and the host's limit is 1GiB", "127.0.0.1:1/large:1"
	h.Says(conflict, never, "vm", "run", "--memory", "2G", "--queue", unreachable)
	h.Says(jobFailed, never, "vm", "run", "--memory", "2G", "--rm", unreachable, "--", "true")

	h.OK(vm("run", "a", "--memory", "768M")...)
	waiter := h.enqueue(vm("run", "b", "--memory", "1G", "--queue")...)
	h.OK("limit", "--memory", "800M")
	h.ends(waiter, conflict, "can never start")
}

func TestAPlaceLastsAsLongAsItsQEMU(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1")
	h.OK(vm("run", "a")...)
	qemu := h.Inspect("a").PID
	waiter := h.enqueue(vm("run", "b", "--queue")...)

	harness.Kill(t, h.Supervisor("a"), syscall.SIGKILL)
	h.expectWaiting("b")
	h.OK("vm", "start", "a") // a new supervisor
	harness.Kill(t, h.Supervisor("a"), syscall.SIGKILL)
	harness.Check(t, os.Remove(filepath.Join(h.Dir, "machines", "a", "run.json")))
	h.OK("limit", "--vms", "1") // has the waiter look again
	if used := h.occupancy().Used.VMs; used != 1 {
		t.Errorf("with a QEMU that has lost its run file, %d places are taken", used)
	}

	h.signal(qemu, syscall.SIGKILL)
	h.ends(waiter, 0, "")
	h.expectLaunches(1, "a", "b")
}

func TestARestoreKeepsItsPlace(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1")
	h.OK(vm("create", "a")...)
	h.OK("vm", "snapshot", "a")
	h.OK("vm", "start", "a")
	waiter := h.enqueue(vm("run", "b", "--queue")...)
	h.OK("vm", "restore", "a", "--force")
	h.expectWaiting("b")

	// This QEMU kills the restore that starts it, once, and so leaves the work to the finisher.
	pidFile := filepath.Join(t.TempDir(), "pid")
	killing := h.With("RESTORE_PID=" + pidFile).WithQEMUWrapper(
		`if [[ $* == *machines/* && -e $RESTORE_PID ]]; then kill -KILL "$(<"$RESTORE_PID")"; rm "$RESTORE_PID"; exit 1; fi`,
	)
	killing.Prefix = []string{"sh", "-c", `printf $$ >"$RESTORE_PID" && exec "$@"`, "sh"}
	if result := killing.Run("vm", "restore", "a", "--force"); result.Code != -1 {
		t.Fatalf("the restore was not killed: %+v", result)
	}
	harness.Eventually(t, "the finisher to start the VM", func() bool { return h.Inspect("a").State == spec.Running })
	h.expectWaiting("b")

	h.OK("vm", "stop", "--force", "a")
	h.ends(waiter, 0, "")
	for _, launch := range h.launches() {
		if launch.Running > 1 {
			t.Errorf("with vm %q, %d QEMUs ran", launch.VM, launch.Running)
		}
	}
}

func TestNothingCountsOnceEveryProcessHasDied(t *testing.T) {
	t.Parallel()
	h := newHost(t, "--vms", "1")
	h.OK(vm("run", "a")...)
	waiter := h.enqueue(vm("run", "b", "--queue")...)
	h.signal(waiter.Process.Pid, syscall.SIGKILL)
	h.ends(waiter, -1, "")
	for _, p := range h.Processes() { // as when the host goes down
		harness.Check(t, p.Signal(syscall.SIGSTOP))
	}
	for _, p := range h.Processes() {
		harness.Kill(t, p.ID, syscall.SIGKILL)
	}

	if got := h.occupancy(); got.Used != (capacity.Amount{}) || len(got.Waiting) > 0 || got.Limits.VMs != 1 {
		t.Errorf("after the crash the host has %+v", got)
	}
	h.OK("vm", "start", "a")
	if left := h.Files("queue"); len(left) > 0 {
		t.Errorf("the tickets %q are left", left)
	}
}

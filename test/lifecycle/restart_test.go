package lifecycle

import (
	"strings"
	"testing"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

func TestRestartKeepsItsPlaceAndLosesNothingUnasked(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t), "--suspendable")...)
	h.OK("vm", "clone", "mac", "other")
	h.Prints("mac", "vm", "restart", "mac") // a stopped VM is started
	h.OK("vm", "suspend", "mac")
	h.Says(4, "`vm start mac` resumes it, and --force discards its RAM", "vm", "restart", "mac")
	wantEqual(t, "the state", h.Inspect("mac").State, spec.Suspended)
	h.OK("vm", "restart", "--force", "mac")
	first := h.Inspect("mac")
	wantEqual(t, "the state", first.State, spec.Running)

	h.Says(2, "--accel", "vm", "restart", "mac", "--force", "--accel", "fast")
	wantEqual(t, "the pid after a refusal", h.Inspect("mac").PID, first.PID)

	h.OK("limit", "--vms", "1")
	queueStart(t, h, "other")
	h.OK("vm", "set", "mac", "--offline")
	h.Says(0, "its power is cut", "vm", "restart", "-t", "50ms", "mac")
	second := decode[spec.Status](t, ask(t, h.Serve(), 200, "POST /v1/vms/mac/restart", `{"force": true}`))
	if second.State != spec.Running || second.PID == first.PID || !second.Offline {
		t.Errorf("after its restarts the VM is %+v", second)
	}
	wantEqual(t, "the VM that waits", h.Inspect("other").State, spec.Stopped)

	// Whoever cuts the power meanwhile wants the VM off.
	restarting := h.Start(h.Command("vm", "restart", "mac", "--timeout", harness.Patience.String()))
	s := harness.Must[*store.Store](t)(store.Open(h.Dir))
	harness.Eventually(t, "the restart to wait for the guest", func() bool { return s.Dir.Held("stopping-mac") })
	h.OK("vm", "stop", "--force", "mac")
	if result := restarting.Result(); result.Code != 4 || !strings.Contains(result.Stderr, "stays stopped") {
		t.Errorf("the restart ended with %+v", result)
	}
	if last := h.Inspect("mac"); last.State != spec.Stopped || last.LastExit.Reason != supervisor.Killed {
		t.Errorf("in the end the VM is %+v", last)
	}
}

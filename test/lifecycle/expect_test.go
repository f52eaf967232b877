package lifecycle

import (
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

func TestAVerbForOneVMSparesALaterOneOfItsName(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	ctx := store.Expecting(t.Context(), "mac", h.Inspect("mac").VMID)
	h.OK("vm", "rm", "mac")
	s := harness.Must[*store.Store](t)(store.Open(h.Dir))
	s.Executable = h.Binary
	harness.Check(t, provision.Remove(ctx, s, "mac", false)) // a missing VM is still no error

	h.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	for verb, err := range map[string]error{
		"rm":      provision.Remove(ctx, s, "mac", true),
		"stop":    power.Stop(ctx, s, "mac", power.StopOptions{Force: true}),
		"compact": disk.Compact(ctx, s, "mac"),
	} {
		if fault.KindOf(err) != fault.Conflict || err.Error() != `the name "mac" now belongs to another VM, which was left as it is` {
			t.Errorf("%s ended with %v", verb, err)
		}
	}
	later := h.Inspect("mac")
	if later.State != spec.Running {
		t.Errorf("the later VM is %s", later.State)
	}
	harness.Check(t, provision.Remove(store.Expecting(t.Context(), "mac", later.VMID), s, "mac", false))
	h.NoVMLeft()
}

package damage

import (
	"os"
	"strings"
	"testing"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

const wayOn = "vm stop --force mac` discards its RAM"

// suspended makes the suspended VM "mac".
func suspended(h *harness.Host) {
	h.TB.Helper()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(h.TB), "--suspendable", "--memory", "128")...)
	do(h, "vm suspend mac")
}

func TestADamagedStreamNeverRuns(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	suspended(h)
	stream := layerPath(h, record(h, "mac").Saved.Stream)
	for _, offset := range []int64{length(h, stream) / 2, length(h, stream) - 1} {
		flip(h, stream, offset)
		refused(h, "no longer matches its checksum", "vm start mac", "vm clone --warm mac")
		refused(h, wayOn, "vm start mac")
		wantProblem(h, "no longer matches its checksum", "vm stop --force` discards", "affects VMs: mac\n")
		wantState(h, "mac", spec.Suspended)
		flip(h, stream, offset)
	}
	do(h, "verify")
	cut(h, stream, 1)
	refused(h, wayOn, "vm start mac", "vm clone --warm mac")
	// As the first release would have left it, with no seal.
	harness.Check(t, os.Remove(stream+".seal"))
	cut(h, stream, length(h, stream))
	refused(h, wayOn, "vm start mac")

	harness.Check(t, os.Remove(stream))
	wantState(h, "mac", spec.Broken)
	refused(h, wayOn, "vm start mac")
	refused(h, "discard its RAM with", "gc")
	do(h, "vm stop --force mac", "verify", "vm start mac", "vm rm mac")
	h.NoVMLeft()
}

func TestDamagedSharedRAMNeverRuns(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	suspended(h)
	do(h, "vm clone --warm mac --name copy")
	saved := record(h, "mac").Saved
	for path, offset := range map[string]int64{layerPath(h, saved.RAM): 100 * size.MiB, layerPath(h, saved.Stream): 5000} {
		info := harness.Must[os.FileInfo](t)(os.Stat(path))
		flip(h, path, offset)
		harness.Check(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		refused(h, "no longer matches its checksum", "vm clone --warm mac", "vm start mac", "vm start copy")
		wantProblem(h, "no longer matches its checksum", "affects VMs: copy, mac\n")
		flip(h, path, offset)
		do(h, "verify", "vm clone --warm mac --name sound", "vm rm sound")
	}
}

func TestAResetDuringAResumeIsReported(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithResettingFirmware()
	suspended(h)
	const words = "the guest reset during its resume"
	if job := h.Run("vm", "clone", "--warm", "--rm", "mac", "--", "true"); job.Code == 0 || !strings.Contains(job.Stderr, words) {
		t.Errorf("the job ended with %+v", job)
	}
	h.Says(1, words, "vm", "clone", "--warm", "mac", "--wait")
	h.Says(1, words, "vm", "start", "--wait", "mac")
	if failed := h.Inspect("mac").FailedStart; failed == nil || !strings.Contains(failed.Reason, words) {
		t.Errorf("the failed start is recorded as %+v", failed)
	}
	do(h, "vm rm mac")
	h.NoVMLeft()
}

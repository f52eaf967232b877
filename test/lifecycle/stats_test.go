package lifecycle

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func TestStatsFollowWhatTheGuestDoes(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.WarmClone("mac")
	server := h.Serve()
	measure := func() access.Stats {
		all := harness.JSON[[]access.Stats](h, "vm", "stats", "-o", "json")
		if len(all) != 1 || all[0].DiskRead == nil || all[0].NetSent == nil {
			t.Fatalf("the stats are %+v, want all those of the one running VM", all)
		}
		return all[0]
	}
	wantGrowth := func(what string, before, after *int64, want int64) {
		t.Helper()
		if got := *after - *before; got < want || got > want+size.MiB {
			t.Errorf("%s grew by %d bytes, want about %d", what, got, want)
		}
	}

	before := measure()
	upload := filepath.Join(t.TempDir(), "upload")
	harness.Check(t, os.WriteFile(upload, []byte(strings.Repeat("x", int(2*size.MiB))), 0o600))
	h.OK("cp", upload, "mac:")
	h.OK("exec", "mac", "sh", "-c", "cat upload upload > twice; sync; sync")
	after := measure()
	wantGrowth("what was received", before.NetReceived, after.NetReceived, 2*size.MiB)
	wantGrowth("what was sent", before.NetSent, after.NetSent, 1)
	wantGrowth("what was written", before.DiskWritten, after.DiskWritten, 6*size.MiB)
	if after.CPUSeconds <= before.CPUSeconds || after.Memory < 16*size.MiB || after.Memory > 4*after.GuestMemory {
		t.Errorf("the stats went from %+v to %+v", before, after)
	}

	busy, stopBusy := followLines(t, h, "exec", "mac", "sh", "-c", "echo busy; while :; do :; done")
	busy()
	served := decode[access.Stats](t, ask(t, server, 200, "GET /v1/vms/mac/stats", ""))
	stopBusy()
	if served.CPUPercent <= 0 || served.CPUPercent > float64(100*(served.CPUs+2)) {
		t.Errorf("a busy guest takes %g%% of a CPU", served.CPUPercent)
	}
	metrics := ask(t, server, 200, "GET /metrics", "")
	for name := range strings.FieldsSeq("cpu_seconds_total memory_bytes disk_written_bytes_total net_received_bytes_total net_sent_bytes_total") {
		if !regexp.MustCompile(`(?m)^cocoon_macos_vm_` + name + `\{vm="mac"\} [\d.]*[1-9]`).MatchString(metrics) {
			t.Errorf("the metrics lack %s:\n%s", name, metrics)
		}
	}

	// The monitor serves one client. While another has it, only the disks' figures are missing.
	monitor := harness.Must[*qemu.Monitor](t)(qemu.Dial(t.Context(), state.Machine(filepath.Join(h.Dir, "machines", "mac")).Path(state.CommandSocket)))
	table := h.OK("vm", "stats", "mac")
	harness.Check(t, monitor.Close())
	if !regexp.MustCompile(`\nmac +running +[\d.]+% +[\d.]+ ?\w+ / [\d.]+ ?\w+ +- +[\d.]+ ?\w+ / `).MatchString(table) {
		t.Errorf("with a busy monitor the table is:\n%s", table)
	}
	h.Says(3, `vm "gone" not found`, "vm", "stats", "gone")

	// This guest also shows that a restart is a clean shutdown.
	h.Prints("mac", "vm", "restart", "mac")
	if vm := h.Inspect("mac"); vm.State != spec.Running || vm.LastExit.Reason != supervisor.Shutdown {
		t.Errorf("after a restart the VM is %s, and its last exit was %v", vm.State, vm.LastExit)
	}
	h.OK("vm", "stop", "--force", "mac")
	h.Prints("stopped 0.0% -", "vm", "stats", "mac", "--format", "{{.State}} {{.CPUPerc}} {{.NetIO}}")
	wantEqual(t, "the stats of no running VM", ask(t, server, 200, "GET /v1/stats", ""), "[]\n")
}

package api_test

import (
	"testing"

	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func restartStatsAndPrune(t *testing.T, h *harness.Host, c client) {
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	h.OK("vm", "clone", "mac", "copy")
	before := h.Inspect("mac").PID
	restarted := fetch[spec.Status](c, "POST /v1/vms/mac/restart", `{"force": true}`)
	equal(t, "whether it has a new QEMU", restarted.PID != 0 && restarted.PID != before, true)
	equal(t, "the VMs with stats", len(fetch[[]access.Stats](c, "GET /v1/stats", "")), 1)
	equal(t, "a stopped VM's memory", fetch[access.Stats](c, "GET /v1/vms/copy/stats", "").Memory, 0)
	c.ok("POST /v1/vms/prune", `{"filter": ["state=stopped"]}`)
	h.Prints("mac", "ps", "-q")
}

package mcp

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/process"
	"cocoon-macos/test/harness"
)

func TestASessionWithTheClientFromNPM(t *testing.T) {
	project := harness.NodeProject(t)
	harness.Tool(t, "cp", filepath.Join("testdata", "agent.js"), project)
	h := harness.New(t)
	h.SuspendedClone("base")

	// The boot after the restore needs no screen, so it skips the firmware. Saved RAM needs the firmware that it had.
	qemu := harness.Must[string](t)(process.QEMU.Find())
	quick := h.WithDirectBoot().WithQEMUWrapper(`if [[ $* == *-incoming* ]]; then exec '` + qemu + `' "$@"; fi`)
	server := quick.Command("mcp", "--warm", "base")
	client := exec.Command("node", append([]string{filepath.Join(project, "agent.js")}, server.Args...)...)
	client.Env = server.Env
	result := h.Start(client).Result()
	if result.Code != 0 || !strings.HasPrefix(result.Stdout, "mcp-") {
		t.Fatalf("the session failed:\n%s%s", result.Stdout, result.Stderr)
	}
	harness.Eventually(t, "the agent's VM to go", func() bool { return len(h.Files("machines")) == 1 })
	h.OK("vm", "rm", "base")
	h.NoVMLeft()
}

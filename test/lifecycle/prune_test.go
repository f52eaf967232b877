package lifecycle

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// askedToPrune runs `vm prune` on a terminal up to its question. It returns what was shown, and a function that answers.
func askedToPrune(t *testing.T, h *harness.Host) (shown string, answer func(string) harness.Result) {
	t.Helper()
	user, terminal, err := pty.Open()
	harness.Check(t, err)
	defer terminal.Close()
	t.Cleanup(func() { _ = user.Close() })
	cmd := h.Command("vm", "prune")
	cmd.Stdin = terminal
	cmd.Stderr = terminal
	running := h.Start(cmd)
	stuck := time.AfterFunc(harness.Patience, func() { _ = running.Process.Kill() })
	t.Cleanup(func() { stuck.Stop() })
	screen := bufio.NewReader(user)
	shown = harness.Must[string](t)(screen.ReadString(']'))
	return shown, func(text string) harness.Result {
		harness.Must[int](t)(user.WriteString(text))
		result := running.Result()
		result.Stderr, _ = screen.ReadString(0) // up to the terminal's end
		return result
	}
}

// queueStart leaves a start of the VM waiting for a place, until the test ends.
func queueStart(t *testing.T, h *harness.Host, name string) {
	t.Helper()
	_, _ = followLines(t, h, "vm", "start", "--queue", name)
	harness.Eventually(t, name+" to wait", func() bool { return strings.Contains(h.OK("limit"), "waiting") })
}

func TestPruneRemovesOnlyWhatItAskedAbout(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	create := func(name string) { h.OK(harness.Small("create", name, "blank:1", "--suspendable")...) }
	for name := range strings.FieldsSeq("broken has-run idle queued replaced running started suspended") {
		create(name)
	}
	h.OK("vm", "start", "running", "suspended")
	h.OK("vm", "suspend", "suspended")
	harness.Check(t, os.WriteFile(state.Machine(filepath.Join(h.Dir, "machines", "broken")).Path(state.Record), []byte("{"), 0o600))
	all := h.OK("ps", "-q")

	h.Says(2, "there is no terminal to ask on", "vm", "prune")
	h.Prints("has-run\nidle\nqueued\nreplaced\nstarted", "vm", "prune", "--dry-run")
	h.Says(0, "there is no stopped VM to remove", "vm", "prune", "--force", "--filter", "state=running", "--filter", "state=suspended")
	h.Says(2, "has no value", "vm", "prune", "--force", "--filter", "name=")
	const endOfInput = "\x04"
	for _, refusal := range []string{"\n", "yeah\n", endOfInput} {
		_, answer := askedToPrune(t, h)
		wantEqual(t, "the exit code after a refusal", answer(refusal).Code, 1)
	}
	h.Prints(all, "ps", "-q")

	shown, answer := askedToPrune(t, h)
	if !strings.Contains(shown, "  idle\r\n") || strings.Contains(shown, "running") {
		t.Errorf("the question is %q", shown)
	}
	h.OK("vm", "start", "started", "has-run")
	h.OK("vm", "stop", "--force", "has-run")
	h.OK("vm", "rm", "replaced")
	create("replaced")
	create("new")
	h.OK("limit", "--vms", "2")
	queueStart(t, h, "queued")
	result := answer(" Y\n")
	wantEqual(t, "what was removed", result.Stdout, "idle\n")
	for _, words := range []string{
		`"started" is kept, since it is now running`, `"has-run" is kept, since it has run`,
		`"replaced" is kept, since the name now belongs to another VM`, `"queued" is kept, since a start of it waits`,
	} {
		if !strings.Contains(result.Stderr, words) {
			t.Errorf("prune said %q, without %q", result.Stderr, words)
		}
	}

	server := h.Serve()
	prune := func(body string) string {
		return namesOf(decode[struct{ Removed []spec.Status }](t, ask(t, server, 200, "POST /v1/vms/prune", body)).Removed)
	}
	wantEqual(t, "a dry run", prune(`{"dry_run": true}`), "has-run new replaced")
	wantEqual(t, "no id", prune(`{"vmids": []}`), "")
	wantEqual(t, "one id", prune(`{"vmids": ["`+h.Inspect("new").VMID+`"]}`), "new")
	wantEqual(t, "a filter", prune(`{"filter": ["name=^has"]}`), "has-run")
	h.Prints("replaced", "vm", "prune", "-f")
	h.Prints("broken\nqueued\nrunning\nstarted\nsuspended", "ps", "-q")
}

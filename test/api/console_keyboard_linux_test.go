package api_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"cocoon-macos/test/harness"
)

func TestTheConsoleLeavesNoKeyInTheWay(t *testing.T) {
	t.Parallel()
	chromium := startChromium(t)
	for _, s := range []scenario{
		{"Paste keeps its case under Caps Lock", pasteUnderCapsLock},
		{"Command comes up over a suspend", commandOverASuspend},
	} {
		t.Run(s.name, func(t *testing.T) {
			v := newVisit(chromium, t, hostWithRunningGuest(t))
			noRepeat(v.h, "mac")
			v.click("h2 a", "mac")
			s.run(v)
		})
	}
}

// lastLine waits for the guest's first typed line after the earlier ones, and returns it.
func (v visit) lastLine(earlier string) (line string) {
	v.t.Helper()
	harness.Eventually(v.t, "a typed line", func() bool {
		line = v.h.Shell("mac", "tail -n 1 /run/typed 2>/dev/null; true")
		return line != earlier
	})
	return line
}

func pasteUnderCapsLock(v visit) {
	v.h.OK("vm", "key", "mac", "caps-lock", "a", "enter")
	equal(v.t, "a key under Caps Lock", v.lastLine(""), "A")
	v.click(".tools button", "Paste")
	v.fill("text", "aB"+kb.Enter)
	v.submit("Type it")
	equal(v.t, "the pasted text", v.lastLine("A"), "aB")
	v.h.OK("vm", "key", "mac", "c", "enter")
	equal(v.t, "a key afterwards", v.lastLine("aB"), "C")
}

func commandOverASuspend(v visit) {
	keyboard := record(v.h, "mac", "keyboard")
	v.click(".tools button", "Command")
	harness.Eventually(v.t, "Command to go down", func() bool { return keyboard(keyEvent, leftMeta, 1) })
	v.h.OK("vm", "suspend", "mac")
	v.click(".cover button", "Resume")
	v.spot(".tools [aria-pressed=false]", "Command")
	v.h.OK("vm", "key", "mac", "tab")
	harness.Eventually(v.t, "a later key", func() bool { return keyboard(keyEvent, tabKey, 0) })
	equal(v.t, "whether Command has come up", keyboard(keyEvent, leftMeta, 0), true)
}

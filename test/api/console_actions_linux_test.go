package api_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func TestTheConsoleDoesWhatWasAskedOnce(t *testing.T) {
	t.Parallel()
	runVisits(
		t,
		scenario{"Cancel cancels", cancelCancels},
		scenario{"Cancel is not offered once it is too late", cancelIsWithdrawn},
		scenario{"Cancel on a frozen server tells the outcome", cancelOnAFrozenServer},
		scenario{"a double click acts once", doubleClickActsOnce},
		scenario{"a reload drops nothing", reloadDropsNothing},
		scenario{"Restore says what becomes of VNC", restoreAndVNC},
		scenario{"a blank name is refused", blankNamesAreRefused},
	)
}

func cancelCancels(v visit) {
	v.makeVM("create", "mac")
	v.h.OK("vm", "snapshot", "mac", "--tag", "first")
	before := v.h.OK("vm", "list", "-o", "json")
	v.click("h2 a", "mac")
	release := holdLock(v.t, v.h, "mac")
	for i, open := range []func(){
		func() { v.click("button", "Restore first") },
		func() { v.choose("mac", "Restore last") },
		func() { v.click("button", "Delete first") },
		func() { v.choose("mac", "Take snapshot") },
		func() { v.choose("mac", "Clone") },
		func() {
			v.choose("mac", "Resize")
			v.fill("cpus", "6")
		},
		func() {
			v.choose("mac", "Save as image")
			v.fill("ref", "saved:1")
		},
	} {
		open()
		v.click("dialog [type=submit]", "")
		v.awaitTasks(1)
		if i%2 == 0 {
			v.click("dialog button", "Cancel")
		} else {
			v.press(kb.Escape)
		}
		v.awaitNoDialog()
		v.awaitTasks(0)
	}
	release()
	equal(v.t, "the VMs", v.h.OK("vm", "list", "-o", "json"), before)
	v.h.Says(3, "not found", "image", "inspect", "saved:1")
	equal(v.t, "the toasts", evaluate[string](v.browser, "toasts.innerText"), "")
}

func cancelIsWithdrawn(v visit) {
	v.makeVM("create", "mac")
	release := holdLock(v.t, v.h, "mac")
	v.choose("mac", "Remove")
	v.click("dialog [type=submit]", "Remove")
	v.sees("dialog p", "can no longer be cancelled")
	v.await("!" + find("dialog button", "Cancel"))
	v.click("dialog button", "Close")
	v.sees(".pill", "Removing")
	release()
	v.sees("h2", "No VMs yet")
}

// cancelOnAFrozenServer cancels a request that the server has yet to read.
func cancelOnAFrozenServer(v visit) {
	v.makeVM("create", "mac")
	v.choose("mac", "Take snapshot")
	thaw := v.freezeServer()
	v.click("dialog [type=submit]", "")
	v.click("dialog button", "Cancel")
	v.sees("dialog [type=submit]", "Cancelling")
	thaw()
	v.awaitNoDialog()
	toldTooLate := evaluate[bool](v.browser, "Boolean("+find(".toast.warning", "too late to cancel")+")")
	equal(v.t, "whether it says that it was too late", toldTooLate, len(v.h.Inspect("mac").Snapshots) == 1)
}

func (v visit) freezeServer() (thaw func()) {
	harness.Check(v.t, syscall.Kill(v.serverPID, syscall.SIGSTOP))
	thaw = func() { _ = syscall.Kill(v.serverPID, syscall.SIGCONT) }
	v.t.Cleanup(thaw)
	return thaw
}

func doubleClickActsOnce(v visit) {
	v.makeVM("create", "mac")
	power := v.spot("[data-vm=mac] button", "Start")
	v.clickAt(power, 1)
	v.spot("[data-vm=mac] button", "Shut down") // the worst case: the start was quicker than the hand
	v.clickAt(power, 2)
	equal(v.t, "the pill", evaluate[string](v.browser, "document.querySelector('.pill').textContent"), "Running")

	// A press that no browser counts as a repeat, as of Enter, comes at the instant of the change.
	v.await(`((power) => (new MutationObserver(() => power.click()).observe(power, {childList: true}), true))(` + find("[data-vm=mac] button", "Shut down") + `)`)
	v.h.OK("vm", "stop", "--force", "mac")
	v.spot("[data-vm=mac] button", "Start")
	equal(v.t, "the state", v.h.Inspect("mac").State, spec.Stopped)

	// The first click opens a dialog, and the second lands on its button.
	v.choose("mac", "Remove")
	v.clickAt(v.spot("dialog [type=submit]", "Remove"), 2)
	v.click("dialog button", "Cancel")
	v.awaitNoDialog()

	// An Enter that is held opens a dialog, and repeats into its field.
	v.choose("mac", "Take snapshot")
	repeat := *kb.Encode('\r')[0]
	repeat.Text = "\r"
	repeat.AutoRepeat = new(true)
	harness.Must[cdp.Empty](v.t)(chromedp.Call(v.ctx, input.DispatchKeyEvent, repeat))
	v.fill("tag", "meant"+kb.Enter)
	v.awaitNoDialog()
	equal(v.t, "the snapshots", fmt.Sprint(v.h.Inspect("mac").Snapshots), "[meant]")

	menu := v.spot("button", "More for mac")
	v.clickAt(menu, 1)
	v.clickAt(menu, 2)
	v.sees("[role=menuitem]", "Logs")
	v.h.Inspect("mac")
}

func reloadDropsNothing(v visit) {
	v.makeVM("create", "starts")
	v.makeVM("run", "stops")
	v.makeVM("create", "source")
	v.makeVM("create", "fails")
	_, taken := harness.Listen(v.t)
	v.h.OK("vm", "set", "fails", "--ssh-port", strconv.Itoa(taken))
	var releases []func()
	for _, name := range []string{"starts", "stops", "source", "fails"} {
		v.sees("h2 a", name) // a card that comes later moves the others
		releases = append(releases, holdLock(v.t, v.h, name))
	}
	v.click("[data-vm=starts] button", "Start")
	v.click("[data-vm=fails] button", "Start")
	v.click("[data-vm=stops] button", "Shut down")
	v.choose("source", "Clone")
	v.fill("name", "copy"+kb.Enter)
	v.sees(".transfers h2", "Cloning source")
	v.awaitTasks(4)

	v.reload()
	v.sees("[data-vm=stops] .pill", "Stopping")
	v.sees("[data-vm=starts] .pill", "Starting")
	v.sees(".transfers h2", "Cloning source")
	for _, release := range releases {
		release()
	}
	v.sees("[data-vm=starts] .pill", "Running")
	v.sees("h2 a", "copy")
	v.dismiss("error", "in use")
	v.h.OK("vm", "stop", "--force", "stops") // it has no guest to shut down
	v.awaitTasks(0)
}

func restoreAndVNC(v visit) {
	port := harness.FreePort(v.t)
	display := port - spec.VNCBasePort
	v.makeVM("run", "mac", "--vnc", strconv.Itoa(display))
	v.choose("mac", "Take snapshot")
	v.submit("Take snapshot")
	v.click("h2 a", "mac")
	before := v.h.Inspect("mac").PID

	v.click("button", "Restore snap-")
	v.sees("dialog", "Its VNC port closes")
	v.click("dialog label", fmt.Sprintf("Open VNC on 127.0.0.1:%d again", port))
	v.fill("vnc_password", "secret")
	v.submit("Restore")
	after := v.h.Inspect("mac")
	equal(v.t, "whether it was restarted", after.PID != before, true)
	equal(v.t, "the display", after.VNC, display)

	v.reload()
	v.click("button", "Restore snap-")
	v.submit("Restore")
	v.dismiss("warning", fmt.Sprintf("without its VNC port %d", port))
	equal(v.t, "the display", v.h.Inspect("mac").VNC, -1)
}

func blankNamesAreRefused(v visit) {
	refused := func(name, label string) {
		v.fill(name, "   "+kb.Enter)
		v.sees("dialog .problem", label+" cannot be blank")
		v.press(kb.Escape)
		v.awaitNoDialog()
	}
	v.click(".heading button", "New VM")
	refused("image", "Image to pull")
	v.makeVM("create", "mac")
	images := v.h.OK("image", "list", "-o", "json")
	v.choose("mac", "Save as image")
	refused("ref", "Image name")
	v.choose("mac", "Take snapshot") // a name that may be left out is generated
	v.fill("tag", "   "+kb.Enter)
	v.awaitNoDialog()
	equal(v.t, "the number of snapshots", len(v.h.Inspect("mac").Snapshots), 1)
	v.click("nav a", "Images")
	v.click(".heading button", "Pull")
	refused("ref", "Reference or URL")
	v.beginUpload()
	refused("ref", "Image name")
	equal(v.t, "the images", v.h.OK("image", "list", "-o", "json"), images)
}

package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestTheConsoleTellsOfItsTransfers(t *testing.T) {
	t.Parallel()
	runVisits(
		t,
		scenario{"many pulls leave the tab working", manyPulls},
		scenario{"uploads take turns and replace nothing", uploadsTakeTurns},
		scenario{"a moved tag is fetched", movedTag},
		scenario{"retries are shown", retriesAreShown},
	)
}

func (v visit) pull(ref string) {
	v.t.Helper()
	v.click("nav a", "Images")
	v.click(".heading button", "Pull")
	v.fill("ref", ref)
	v.submit("Pull")
}

// beginUpload opens the dialog, and chooses a blank disk.
func (v visit) beginUpload() {
	v.t.Helper()
	v.click("button", "Upload")
	v.do(chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{harness.BlankDisk(v.t)}))
}

func (v visit) imageID(ref string) string {
	v.t.Helper()
	return harness.JSON[image.View](v.h, "image", "inspect", ref).ID.String()
}

// browserConnections is how many a browser opens to one host.
const browserConnections = 6

func manyPulls(v visit) {
	v.makeVM("create", "mac")
	web := remote.New(v.t, remote.Options{})
	web.Misbehave(remote.HangAfter(0))
	for i := range browserConnections {
		v.pull(web.File(fmt.Sprint("disk", i), []byte("disk")))
	}
	v.click("nav a", "VMs")
	v.click("[data-vm=mac] button", "Start")
	v.sees(".pill", "Running")

	v.click("nav a", "Images")
	v.reload()
	for left := browserConnections; left > 0; left-- {
		v.await(fmt.Sprintf("document.querySelectorAll('.transfers li').length === %d", left))
		v.click(".transfers button", "Cancel")
	}
	v.awaitTasks(0)
}

func uploadsTakeTurns(v visit) {
	// A small upload is over at once, so the page is made to hold each one back.
	v.await(`((send) => {
		window.held = [];
		XMLHttpRequest.prototype.send = function (file) { held.push(() => send.call(this, file)); };
		return true;
	})(XMLHttpRequest.prototype.send)`)
	v.click("nav a", "Images")
	for _, ref := range []string{"taken:1", "cancelled:1", "last:1"} {
		v.beginUpload()
		v.fill("ref", ref)
		v.submit("Upload")
	}
	v.sees(".transfers li", "Waiting for the upload before it")
	v.await("held.length === 1")
	v.click(".transfers li:nth-child(2) button", "Cancel")

	v.h.OK("image", "import", remote.Qcow2(v.t, 1, size.MiB), "taken:1")
	newer := v.imageID("taken:1")
	v.await("(held.pop()(), true)")
	v.sees(".transfers .problem", "already")
	equal(v.t, "the image that took the name", v.imageID("taken:1"), newer)
	v.await("held.length === 1 && (held.pop()(), true)")
	v.sees("tbody th", "last:1")
	v.h.Says(3, "not found", "image", "inspect", "cancelled:1")
}

func movedTag(v visit) {
	registry := remote.New(v.t, remote.Options{})
	// A success goes away by itself, so an observer records it.
	v.await(`(window.told = [], new MutationObserver((changes) => {
		for (const { addedNodes } of changes) told.push(...[...addedNodes].map((toast) => toast.textContent));
	}).observe(toasts, {childList: true}), true)`)
	ref, _ := registry.Disk("1", remote.Qcow2(v.t, 1, size.MiB))
	pullSays := func(format string) {
		v.pull(ref)
		v.await(fmt.Sprintf("told.includes(%q)", fmt.Sprintf(format, ref)))
	}
	pullSays("Stored %s.")
	pullSays("%s is up to date.")
	_, moved := registry.Disk("1", remote.Qcow2(v.t, 2, size.MiB))
	pullSays("Updated %s.")
	equal(v.t, "the image", v.imageID(ref), moved.String())
}

func retriesAreShown(v visit) {
	registry := remote.New(v.t, remote.Options{})
	ref, _ := registry.Disk("1", remote.Qcow2(v.t, 1, size.MiB))
	registry.Misbehave(remote.Status(http.StatusServiceUnavailable, "3"))
	v.pull(ref)
	v.sees(".transfers .retry", "503")
	v.click(".transfers button", "Cancel")
	v.awaitTasks(0)

	v.click("nav a", "VMs")
	v.click(".heading button", "New VM")
	v.fill("image", ref)
	v.click("dialog label", "Start it now")
	v.click("dialog [type=submit]", "Create")
	v.sees("dialog .retry", "503")
	registry.Misbehave(nil)
	v.awaitNoDialog()
	v.imageID(ref)
}

package api_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// bannerDrawn is an expression for whether a canvas or an image shows the blue of the stand-in's banner.
func bannerDrawn(selector string) string {
	return fmt.Sprintf(`((source) => {
		if (!source?.width) return false;
		const context = new OffscreenCanvas(400, 40).getContext('2d');
		context.drawImage(source, 0, 0);
		const pixels = context.getImageData(0, 0, 400, 40).data;
		return pixels.filter((blue, i) => i %% 4 === 2 && blue > pixels[i - 2] + 100).length > 100;
	})(document.querySelector(%q))`, selector)
}

// TestConsole is one visit. Each step goes on from the one before.
func TestConsole(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	server := h.Serve()
	b := newBrowser(t, server)
	steps := []func(*harness.Host, *harness.Server, browser){
		signIn, pullAnImage, createAndType, showUsage, showPendingAndLabels, showWarnings, snapshotAndClone, showMarkupAsText, showFailedStart, removeAll,
	}
	for _, step := range steps {
		step(h, server, b)
	}
	server.Stop()
	b.sees(".banner", "out of date")
}

func signIn(_ *harness.Host, server *harness.Server, b browser) {
	b.do(chromedp.Navigate(server.URL))
	b.fill("token", "not-the-token"+kb.Enter)
	b.sees(".problem", "not this server’s token")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(server.Link))
	b.sees("h2", "No VMs yet")
	equal(b.t, "the address, with the cookies", evaluate[string](b, "location.hash + document.cookie"), "#/vms")
	b.click("button", "Sign out")
	b.fill("token", server.Token+kb.Enter)
	b.sees("h2", "No VMs yet")
}

func pullAnImage(h *harness.Host, _ *harness.Server, b browser) {
	web := remote.New(b.t, remote.Options{})
	address := web.File("standin.qcow2", []byte(read(b.t, harness.Standin(b.t))))
	pull := func() {
		b.click("button", "Pull")
		b.fill("ref", address)
		b.submit("Pull")
	}
	web.Misbehave(remote.HangAfter(8 << 20))
	pull()
	b.await(`((bar) => bar?.value > 0 && bar.value < 1)(document.querySelector('.transfers progress'))`)
	b.click(".transfers button", "Cancel")
	b.sees("h2", "No images yet")
	web.Misbehave(nil)
	pull()
	b.sees("tbody th", address)

	b.click("button", "Upload")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{harness.BlankDisk(b.t)}))
	b.fill("ref", "uploaded:1")
	b.submit("Upload")
	b.sees("tbody th", "uploaded:1")
	b.click("button", "Remove uploaded:1")
	h.OK("image", "inspect", "uploaded:1")
	b.submit("Remove")
	h.Says(3, "not found", "image", "inspect", "uploaded:1")
}

func createAndType(h *harness.Host, _ *harness.Server, b browser) {
	b.click("nav a", "VMs")
	b.click(".heading button", "New VM")
	b.fill("name", "mac")
	b.await(`['cpus', 'memory'].every((name) => document.querySelector('[name=' + name + ']').value === '')`) // so that an image's hold
	b.fill("cpus", "2")
	b.fill("memory", "plenty"+kb.Enter)
	b.sees("dialog .problem", "is not a size")
	b.sees("dialog .problem", `Memory: "plenty"`)
	b.await(`document.activeElement.matches('[name=memory][aria-invalid=true]')`)
	b.fill("memory", "512M")
	b.await(`!document.querySelector('[aria-invalid]')`)
	b.fill("storage", "storage"+kb.Enter)
	b.sees("dialog .problem", `Grow disk to: "storage"`)
	b.fill("storage", kb.Backspace)
	b.submit("Create")
	b.await(bannerDrawn(".display canvas"))
	b.await(`((canvas, display) => canvas.clientWidth < canvas.width && canvas.clientWidth <= display.clientWidth)(...['canvas', '.display'].map((s) => document.querySelector(s)))`)
	equal(b.t, "the VNC display", h.Inspect("mac").VNC, -1)

	noRepeat(h, "mac")
	keyboard := record(h, "mac", "keyboard")
	tablet := record(h, "mac", "tablet")
	typed := func(want string) {
		harness.Eventually(b.t, "the guest to get "+want, func() bool { return h.Shell("mac", "tail -n 1 /run/typed") == want })
	}
	b.click("canvas", "")
	harness.Eventually(b.t, "the click", func() bool { return tablet(keyEvent, leftClick, 1) })
	b.press("hi 42" + kb.Enter)
	typed("hi 42")

	b.click(".tools button", "Paste")
	b.fill("text", "<B>"+kb.Enter)
	b.submit("Type it")
	typed("<B>")

	b.click(".tools button", "Command")
	harness.Eventually(b.t, "Command to go down", func() bool { return keyboard(keyEvent, leftMeta, 1) })
	equal(b.t, "Command's release before a key", keyboard(keyEvent, leftMeta, 0), false)
	b.press("a")
	harness.Eventually(b.t, "Command to come up", func() bool { return keyboard(keyEvent, leftMeta, 0) })
	b.click(".tools button", "Command")
	b.click(".tools button", "Shortcuts")
	b.await(`document.querySelector('.tools [aria-pressed=false]')`) // or it would join what is sent next
	b.click("[role=menuitem]", "Switch app")
	harness.Eventually(b.t, "the shortcut", func() bool { return keyboard(keyEvent, tabKey, 0) })
	b.await(`document.activeElement.matches('canvas')`)

	b.press("g", kb.ModifierCtrl, kb.ModifierAlt)
	b.await(`document.activeElement.matches('.display')`)
	b.press(kb.Enter)
	b.await(`document.activeElement.matches('canvas')`)

	b.click("nav a", "VMs")
	b.await(bannerDrawn(".thumbnail img:not([hidden])"))
}

func showUsage(_ *harness.Host, _ *harness.Server, b browser) {
	b.sees(".card .usage", "% CPU")
	b.click("h2 a", "mac")
	b.await(`/CPU\s+\d+% of a host CPU\s+Memory\s+[\d.]+ [MG]iB\s+Disk read\s+[\d.]+ MiB/.test(document.querySelector('[aria-label="In use"]')?.innerText)`)
	b.click("nav a", "VMs")
}

func showPendingAndLabels(h *harness.Host, _ *harness.Server, b browser) {
	const pending = `[aria-label="At the next start"]`
	b.click("h2 a", "mac")
	h.OK("vm", "set", "mac", "--offline", "--label", "team=<b>ios</b>")
	b.sees("[aria-label=Labels] dt", "team")
	b.sees("[aria-label=Labels] dd", "<b>ios</b>")
	b.sees(pending, "OfflineOn")
	h.OK("vm", "set", "mac", "--offline=false", "--label", "team=")
	b.await("!" + find(pending, "") + " && !" + find("[aria-label=Labels]", ""))
}

func showWarnings(h *harness.Host, _ *harness.Server, b browser) {
	b.click("button", "More for mac")
	b.click("[role=menuitem]", "Save as image")
	b.fill("ref", "live:1")
	b.submit("Save")
	b.dismiss("warning", `VM "mac" is not shut down, so its disk`)
	h.OK("image", "rm", "live:1")

	// A notice goes away by itself, so an observer records it.
	b.await(`(new MutationObserver(() => { window.sawNotice ||= ` + find(".toast.info", "holds from its next start") + `; }).observe(toasts, {childList: true}), true)`)
	b.await(`import('/console/js/tasks.js').then((tasks) => tasks.runTask('PATCH', 'vms/mac', {body: {offline: true}}))`)
	b.await(`window.sawNotice`)
	h.OK("vm", "set", "mac", "--offline=false")

	// No button gives the other forms at will, so the page's own client is handed such responses.
	for _, c := range []struct{ call, body, options string }{
		{`call('GET', 'images')`, `[]`, `{headers: [['Content-Type', 'application/json'], ['Cocoon-Warning', 'first'], ['Cocoon-Warning', 'a%2C %3Ci%3E%C3%A9']]}`},
		{`request('GET', 'file')`, `text`, `{headers: [['Cocoon-Warning', 'first'], ['Cocoon-Warning', 'a%2C %3Ci%3E%C3%A9']]}`},
		{`call('POST', 'gc')`, `{"error": {"kind": "failed"}, "warnings": ["first", "a, <i>é"]}`, `{status: 500}`},
	} {
		b.await(fmt.Sprintf(`import('/console/js/api.js').then((api) => {
			const realFetch = window.fetch;
			window.fetch = async () => new Response(%q, %s);
			api.%s.catch(() => {});
			window.fetch = realFetch;
		})`, c.body, c.options, c.call))
		b.dismiss("warning", "first.")
		b.dismiss("warning", "a, <i>é.")
	}
}

func snapshotAndClone(h *harness.Host, _ *harness.Server, b browser) {
	b.click("button", "Take")
	b.fill("tag", "first")
	b.submit("Take snapshot")
	b.click("button", "Shut down")
	b.sees(".pill", "Stopped")
	before := h.Inspect("mac")
	equal(b.t, "how it ended", before.LastExit.Reason, "shutdown")

	b.click("button", "Restore first")
	b.sees("dialog", "Restore mac to first?")
	equal(b.t, "the disk before the confirmation", h.Inspect("mac").Disk, before.Disk)
	b.submit("Restore")
	if h.Inspect("mac").Disk == before.Disk {
		b.t.Error("the restore kept the disk")
	}

	b.click("button", "More for mac")
	b.click("[role=menuitem]", "Clone")
	b.fill("name", "copy")
	b.submit("Clone")
	b.sees("h1", "copy")
	b.click(".heading button", "Start")
	b.sees(".pill", "Running")
	equal(b.t, "the clone's state", h.Inspect("copy").State, spec.Running)
	h.OK("vm", "stop", "--force", "copy")
	b.sees("h2", "Killed")
}

func showMarkupAsText(h *harness.Host, _ *harness.Server, b browser) {
	const markup = "<img src=x onerror=alert(1)>"
	disk := filepath.Join(b.t.TempDir(), markup)
	harness.Check(b.t, os.Rename(harness.BlankDisk(b.t), disk))
	h.OK(harness.Small("create", "odd", disk)...)
	harness.Check(b.t, os.WriteFile(filepath.Join(h.Dir, "machines", "odd", "serial.log"), []byte(markup+"\n"), 0o600))
	b.click("nav a", "VMs")
	b.sees(".card p", markup)
	b.click("button", "More for odd")
	b.click("[role=menuitem]", "Logs")
	b.sees("dialog pre", markup)
	b.press(kb.Escape)
	b.click(".heading button", "New VM")
	b.fill("memory", "<i>1</i>"+kb.Enter)
	b.sees("dialog .problem", "<i>1</i>")
	b.press(kb.Escape)
}

func showFailedStart(h *harness.Host, _ *harness.Server, b browser) {
	taken := harness.Must[net.Listener](b.t)(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	h.OK("vm", "set", "odd", "--ssh-port", taken.Addr().String())
	b.click("[data-vm=odd] button", "Start")
	b.sees("[data-vm=odd] .failed", "The last start failed")
	b.dismiss("error", "in use")
	equal(b.t, "the cards with a failed start", evaluate[int](b, `document.querySelectorAll('.card .failed:not([hidden])').length`), 1)
	b.click("h2 a", "odd")
	b.sees(".failed-start p", "in use")
	h.OK("vm", "mount", "odd", b.t.TempDir()+":<b>src:ro")
	b.sees("dd div", ":<b>src:ro")
	h.OK("vm", "unmount", "odd", "<b>src")
	shown := evaluate[string](b, `document.querySelector('.failed-start time').dateTime`)
	equal(b.t, "the time of the failure", shown, h.Inspect("odd").FailedStart.At.Format(time.RFC3339Nano))
	b.click("nav a", "VMs")
}

// removeAll uses the keyboard alone.
func removeAll(h *harness.Host, _ *harness.Server, b browser) {
	ask := func(name string) {
		b.await(`!document.querySelector('dialog')`)
		harness.Eventually(b.t, "Tab to reach the menu of "+name, func() bool {
			b.press(kb.Tab)
			return evaluate[string](b, "document.activeElement.ariaLabel ?? ''") == "More for "+name
		})
		b.press(kb.Enter + kb.ArrowUp + kb.Enter)
		b.sees("dialog", "Remove "+name+"?")
	}
	ask("copy")
	b.press(kb.Enter) // on Cancel
	for _, name := range []string{"copy", "mac", "odd"} {
		ask(name)
		h.Inspect(name)
		b.press(kb.Tab + kb.Enter)
		b.sees(".toast", "Removed "+name)
	}
	b.sees("h2", "No VMs yet")
	h.Prints("[]", "vm", "ls", "-o", "json")
}

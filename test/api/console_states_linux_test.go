package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"cocoon-macos/internal/state"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestTheConsoleShowsWhatIsSo(t *testing.T) {
	t.Parallel()
	runVisits(
		t,
		scenario{"a failed start shows its own reason", failedStartHasItsOwnReason},
		scenario{"Logs follow a restart", logsFollowARestart},
		scenario{"errors show in full screen", errorsInFullScreen},
		scenario{"killed and paused stand out", killedAndPaused},
		scenario{"a download shows behind its guest", downloadShows},
		scenario{"a frozen server is reported", frozenServer},
		scenario{"long names are whole", longNames},
	)
}

// log adds a line to what a running VM's serial port has said.
func (v visit) log(name, line string) {
	v.t.Helper()
	path := filepath.Join(v.h.Dir, "machines", name, string(state.SerialLog))
	file := harness.Must[*os.File](v.t)(os.OpenFile(path, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600))
	defer file.Close()
	harness.Must[int](v.t)(fmt.Fprintln(file, line))
}

func failedStartHasItsOwnReason(v visit) {
	v.makeVM("run", "mac")
	v.log("mac", "the earlier run")
	harness.Check(v.t, syscall.Kill(v.h.Inspect("mac").PID, syscall.SIGVTALRM))
	v.click("h2 a", "mac")
	v.sees(".cover h2", "Crashed")
	_, taken := harness.Listen(v.t)
	v.h.OK("vm", "set", "mac", "--ssh-port", strconv.Itoa(taken))
	v.click(".cover button", "Start")
	v.sees(".cover p", "in use")
	v.sees(".pill", "Stopped")
	v.await("!" + find(".facts dt", "Last exit"))
	v.choose("mac", "Logs")
	v.sees("dialog .failed-start", "in use")
	v.sees("dialog pre", "in use")
	v.await("!" + find("dialog pre", "the earlier run"))
}

func logsFollowARestart(v visit) {
	v.makeVM("run", "mac")
	v.log("mac", "the first run")
	v.choose("mac", "Logs")
	v.sees("dialog pre", "the first run")
	v.h.OK("vm", "stop", "--force", "mac")
	v.h.OK("vm", "start", "mac")
	v.log("mac", "the second run")
	v.sees("dialog pre", "the second run")
	v.await("!" + find("dialog pre", "the first run"))
}

func errorsInFullScreen(v visit) {
	v.makeVM("create", "mac")
	_, taken := harness.Listen(v.t)
	v.h.OK("vm", "set", "mac", "--ssh-port", strconv.Itoa(taken))
	v.click("h2 a", "mac")
	v.click("button", "Full screen")
	v.await("document.fullscreenElement")
	v.click(".cover button", "Start")
	v.spot(".toast.error", "in use")
	v.click(".toast.error button", "Dismiss")
	v.await("!" + find(".toast", ""))
	v.server.Stop()
	v.spot("#offline", "out of date")
	v.click("button", "Full screen")
	v.await("!document.fullscreenElement")
	v.spot("body > #offline", "out of date")
}

func killedAndPaused(v visit) {
	v.makeVM("create", "fresh")
	v.makeVM("run", "killed")
	v.makeVM("run", "paused")
	harness.Check(v.t, syscall.Kill(v.h.Inspect("killed").PID, syscall.SIGKILL))
	// The supervisor leaves this file while a full disk holds the guest.
	harness.Check(v.t, os.WriteFile(filepath.Join(v.h.Dir, "machines", "paused", string(state.Paused)), nil, 0o600))
	v.sees("[data-vm=fresh] .pill[data-state=stopped]", "Stopped")
	v.sees("[data-vm=killed] .pill[data-state=killed]", "Killed")
	v.sees("[data-vm=paused] .paused", "disk is full")
	v.sees(".heading p", "3 VMs, 0 running, 1 paused")
	v.click("h2 a", "paused")
	v.spot(".viewer .banner", "Paused. The host’s disk is full")
	v.click("nav a", "VMs")
	v.click("h2 a", "killed")
	v.sees(".cover h2", "Killed")
}

func downloadShows(v visit) {
	_, ref, release := harness.StalledImage(v.t, remote.Options{})
	v.click(".heading button", "New VM")
	v.fill("name", "mac")
	v.fill("image", ref)
	v.fill("cpus", "2")
	v.fill("memory", "512M")
	v.click("dialog label", "Start before the download has ended")
	v.submit("Create")
	v.sees(".download .meter", "4 MiB of 6")
	// The supervisor leaves this file while a missing part of the image holds the guest.
	paused := filepath.Join(v.h.Dir, "machines", "mac", string(state.Paused))
	harness.Check(v.t, os.WriteFile(paused, nil, 0o600))
	v.spot(".viewer .banner", "Paused. A part of its image has not arrived")
	v.click("nav a", "VMs")
	v.sees("[data-vm=mac] .paused", "has not arrived")
	v.sees("[data-vm=mac] .meter", "4 MiB of 6")
	v.click("nav a", "Images")
	v.sees(".transfers .meter", "4 MiB of 6")
	release()
	v.await("!" + find(".transfers .meter", ""))
}

func frozenServer(v visit) {
	thaw := v.freezeServer()
	v.sees("#offline", "The server does not answer")
	thaw()
	v.await("offline.hidden")
}

func longNames(v visit) {
	name := strings.Repeat("w", 59) + "-end"
	ref := strings.Repeat("w", 100) + ":end"
	v.h.OK("image", "import", harness.BlankDisk(v.t), ref)
	v.h.OK(harness.Small("create", name, ref)...)
	v.h.OK("vm", "snapshot", name, "--tag", name)
	// endShows waits until nothing hides the last character of an element.
	endShows := func(selector, text string) {
		v.t.Helper()
		v.await(`((e) => {
			if (!e) return false;
			e.scrollIntoView({block: 'nearest'});
			const range = document.createRange();
			range.setStart(e.firstChild, e.textContent.length - 1);
			range.setEnd(e.firstChild, e.textContent.length);
			const box = range.getBoundingClientRect();
			return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === e;
		})(` + find(selector, text) + `)`)
	}
	endShows(".card h2 a", name)
	endShows(".card p", ref)
	v.click(".thumbnail", "")
	endShows("h1", name)
	endShows(".snapshots p", name)
	v.click("nav a", "Images")
	endShows("tbody th", ref)
}

func TestSignOutEndsOtherTabsAndTheLink(t *testing.T) {
	t.Parallel()
	v := newVisit(startChromium(t), t, hostWithoutGuests(t))
	v.makeVM("run", "mac")
	script := newClient(t, v.server)
	events := script.open("GET /v1/events", "")
	equal(t, "the first event", events.next().Type, "inventory")
	awaitStreams := func(count int) {
		harness.Eventually(t, fmt.Sprint(count, " open streams"), func() bool {
			return strings.Contains(script.ok("GET /metrics", ""), fmt.Sprintf("cocoon_macos_http_open_streams %d\n", count))
		})
	}
	other := newTab(v.chromium, t, v.server)
	other.do(chromedp.Navigate(v.server.URL + "/#/vms/mac"))
	other.spot("canvas", "")

	v.toFront()
	v.click("button", "Sign out")
	other.await(`!document.querySelector('canvas') && document.querySelector('[name=token]')`)
	awaitStreams(1) // the script's
	v.h.OK("vm", "set", "mac", "--label", "a=b")
	equal(t, "the script's next event", events.next().Type, "vm.changed")

	harness.Eventually(t, "the link's end", func() bool {
		_, code, _ := strings.Cut(v.server.Link, "#code=")
		return script.open("POST /v1/session", fmt.Sprintf(`{"code": %q}`, code)).status == 401
	})
	v.do(chromedp.Navigate("about:blank"), chromedp.Navigate(v.server.Link))
	v.sees(".problem", "ended by a sign-out")
	v.fill("token", v.server.Token+kb.Enter)
	v.sees("h2 a", "mac")
	other.toFront()
	other.spot("canvas", "")
}

func (b browser) toFront() {
	b.t.Helper()
	harness.Must[cdp.Empty](b.t)(chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{}))
}

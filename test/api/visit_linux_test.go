package api_test

import (
	"context"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"

	"cocoon-macos/internal/state"
	"cocoon-macos/test/harness"
)

// visit is a tab that is signed in to a server of its own.
type visit struct {
	browser
	h         *harness.Host
	server    *harness.Server
	serverPID int
	chromium  context.Context
}

type scenario struct {
	name string
	run  func(visit)
}

// runVisits runs each scenario as a subtest, on an empty host whose VMs boot no guest. They share one Chromium.
func runVisits(t *testing.T, scenarios ...scenario) {
	chromium := startChromium(t)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { s.run(newVisit(chromium, t, hostWithoutGuests(t))) })
	}
}

func newVisit(chromium context.Context, t *testing.T, h *harness.Host) visit {
	pidFile := filepath.Join(t.TempDir(), "pid")
	recordingPID := h.With()
	recordingPID.Prefix = []string{"sh", "-c", `printf $$ >"$0" && exec "$@"`, pidFile}
	server := recordingPID.Serve()
	v := visit{browser: newTab(chromium, t, server), h: h, server: server, chromium: chromium}
	v.serverPID = harness.Must[int](t)(strconv.Atoi(read(t, pidFile)))
	v.do(chromedp.Navigate(server.Link))
	v.sees("h1", "Virtual machines")
	return v
}

// makeVM runs `vm create` or `vm run` on a blank disk.
func (v visit) makeVM(verb, name string, flags ...string) {
	v.t.Helper()
	v.h.OK(harness.Small(verb, name, harness.BlankDisk(v.t), flags...)...)
}

// choose picks an entry from a VM's menu.
func (v visit) choose(name, entry string) {
	v.t.Helper()
	v.click("button", "More for "+name)
	v.click("[role=menuitem]", entry)
}

// holdLock makes every change to a VM wait, as a long command does.
func holdLock(t *testing.T, h *harness.Host, name string) (release func()) {
	t.Helper()
	dir := harness.Must[state.Dir](t)(state.Open(h.Dir))
	lock := harness.Must[*state.Lock](t)(dir.Lock(t.Context(), state.MachineLock(name)))
	t.Cleanup(lock.Unlock)
	return lock.Unlock
}

// awaitTasks waits until the server runs this many tasks.
func (v visit) awaitTasks(count int) {
	v.t.Helper()
	c := newClient(v.t, v.server)
	harness.Eventually(v.t, "the number of tasks", func() bool { return len(fetch[[]task](c, "GET /v1/tasks", "")) == count })
}

func (v visit) reload() {
	v.t.Helper()
	v.await("window.beforeReload = true")
	v.do(chromedp.Reload())
	// Reload can return before the old page has gone, and a script fails while that goes.
	harness.Eventually(v.t, "the new page", func() bool {
		isNew, err := chromedp.Run(v.ctx, chromedp.Evaluate[bool]("!window.beforeReload"))
		return err == nil && isNew
	})
}

func (v visit) awaitNoDialog() {
	v.t.Helper()
	v.await(`!document.querySelector('dialog')`)
}

package api_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	osexec "os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"cocoon-macos/test/harness"
)

// browser is a tab of Chromium. An exception in the page, a breach of its
// security policy, or a request to any other server fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser starts Chromium, and returns a tab of it.
func newBrowser(t *testing.T, server *harness.Server) browser {
	t.Helper()
	return newTab(startChromium(t), t, server)
}

// startChromium returns the context in which tabs are opened.
func startChromium(t *testing.T) context.Context {
	t.Helper()
	path, err := osexec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on the PATH; run scripts/install browser")
	}
	options := append(
		chromedp.DefaultExecAllocatorOptions[:], // they turn off sync and background networking
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, endBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, endTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // waits for it to close, so that its profile can be removed
		endTab()
		endBrowser()
	})
	harness.Check(t, chromedp.Do(ctx))
	return ctx
}

func newTab(chromium context.Context, t *testing.T, server *harness.Server) browser {
	t.Helper()
	noVNC := harness.Must[*http.Response](t)(server.Do(t.Context(), "GET /console/novnc/core/rfb.js", nil))
	_ = noVNC.Body.Close()
	if noVNC.StatusCode != http.StatusOK {
		t.Skip("the console is not embedded; run scripts/install console")
	}
	ctx, endTab := chromedp.NewContext(chromium)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		endTab()
		watching.Wait()
	})
	messages := chromedp.Console(ctx)
	requests := chromedp.Events(ctx, network.RequestWillBeSent)
	watching.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the page reports: %s", message)
			}
		}
	})
	watching.Go(func() {
		for event, err := range requests {
			if err == nil && strings.HasPrefix(event.Request.URL, "http") && !strings.HasPrefix(event.Request.URL, server.URL+"/") {
				t.Errorf("the page asked for %s", event.Request.URL)
			}
		}
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	harness.Check(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	return harness.Must[T](b.t)(chromedp.Run(b.ctx, chromedp.Evaluate[T](expression)))
}

// await waits until an expression is truthy.
func (b browser) await(expression string) {
	b.t.Helper()
	poll := time.Tick(50 * time.Millisecond)
	deadline := time.Now().Add(harness.Patience)
	for !evaluate[bool](b, "Boolean("+expression+")") {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s; the page says:\n%s", expression, evaluate[string](b, "document.body.innerText"))
		}
		<-poll
	}
}

// find is an expression for the last visible element under a selector that has this text or label.
func find(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].findLast((e) => e.checkVisibility() && [e.ariaLabel, e.textContent].join().includes(%q))`, selector, text)
}

func (b browser) sees(selector, text string) {
	b.t.Helper()
	b.await(find(selector, text))
}

// click uses the mouse on an element.
func (b browser) click(selector, text string) {
	b.t.Helper()
	b.clickAt(b.spot(selector, text), 1)
}

// clickAt makes a click that is the nth in quick succession.
func (b browser) clickAt(spot [2]float64, nth int) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(spot[0], spot[1], chromedp.ClickCount(nth)))
}

// spot returns the middle of an element, once it is there, enabled and covered by nothing.
func (b browser) spot(selector, text string) [2]float64 {
	b.t.Helper()
	b.await(fmt.Sprintf(`((e) => {
		if (!e || e.disabled) return false;
		e.scrollIntoView({block: 'nearest'});
		const box = e.getBoundingClientRect();
		window.spot = [box.x + box.width / 2, box.y + box.height / 2];
		return e.contains(document.elementFromPoint(...spot));
	})(%s)`, find(selector, text)))
	return evaluate[[2]float64](b, "spot")
}

func (b browser) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// fill types over a field of a form.
func (b browser) fill(name, text string) {
	b.t.Helper()
	field := find("[name="+name+"]:not(select)", "")
	b.await(field)
	b.await("((e) => (e.focus(), e.select(), true))(" + field + ")")
	b.press(text)
}

// submit presses a dialog's button, and waits for that to succeed.
func (b browser) submit(verb string) {
	b.t.Helper()
	b.click("dialog [type=submit]", verb)
	b.await(`!document.querySelector('dialog')`)
}

// dismiss waits for a toast of this kind and text, and closes it.
func (b browser) dismiss(kind, text string) {
	b.t.Helper()
	toast := find(".toast."+kind, text)
	b.await(toast)
	b.await("(" + toast + ".querySelector('button').click(), true)")
	b.await("!" + toast)
}

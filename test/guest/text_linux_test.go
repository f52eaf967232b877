package guest_test

import (
	"encoding/json"
	"fmt"
	"image"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/ocr"
	"cocoon-macos/test/harness"
)

// cell returns the pixels of some characters on the stand-in's console. Rows and columns count from 1.
func cell(row, column, length int) image.Rectangle {
	const width, height = 8, 16
	return image.Rect((column-1)*width, (row-1)*height, (column-1+length)*width, row*height)
}

func screenText(t *testing.T, h *harness.Host) {
	h.With("PATH="+t.TempDir()).Says(1, "tesseract-ocr", "vm", "click", mac, "--text", "Continue")
	if err := ocr.Available(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	waiting := h.Start(h.Command("vm", "wait", mac, "--for", "text=keep these CHANGES", "--timeout", "5m"))
	// Grey on black, white on blue and black on grey.
	asRoot(h, `printf '\033[0m\033[2J\033[?25l\033[3;5HKeep these changes?\033[6;5H\033[1;37;44m  Continue  \033[0m`+
		`\033[6;25H\033[30;47m  Never Close  \033[0m\033[9;5HOpen\033[9;25HOpen' >/dev/tty1`)
	expect(t, "the wait", waiting.Result(), harness.Result{})

	var screen ocr.Screen
	harness.Eventually(t, "all of the text", func() bool {
		screen = harness.JSON[ocr.Screen](h, "vm", "screenshot", mac, "--text", "-o", "json")
		return len(screen.Lines) >= 5
	})
	var texts []string
	for _, line := range screen.Lines {
		texts = append(texts, strings.ReplaceAll(line.Text, " ", "")) // a wide letter of the console can pass for a space
	}
	expect(t, "the lines", strings.Join(texts, "|"), "Keepthesechanges?|Continue|NeverClose|Open|Open")
	expect(t, "a word's place", screen.Lines[0].Words[1].Box.Center().In(cell(3, 10, 5)), true)
	box := screen.Lines[1].Box
	table := strings.Split(h.OK("vm", "screenshot", mac, "--text"), "\n")
	expect(t, "a row of the table", strings.Join(strings.Fields(table[2]), " "), fmt.Sprintf("%d %d %d %d 2 %s", box.X, box.Y, box.Width, box.Height, screen.Lines[1].Text))

	events := listen(t, h, "tablet")
	h.Says(3, `does not show "Contain"; it shows "Cont`, "vm", "click", mac, "--text", "Contain")
	h.Says(3, `only within longer text: (1) "Never Close"`, "vm", "click", mac, "--text", "Close")
	h.Says(4, "pick one with --index", "vm", "click", mac, "--text", "Open")
	h.Says(124, "did not show the text within 1s", "vm", "wait", mac, "--for", "text=Contain", "--timeout", "1s")
	h.OK("vm", "click", mac, "--text", "continue")
	h.OK("vm", "click", mac, "--text", "Close", "--partial")

	server := h.Serve()
	status, body := post(t, server, "POST /v1/vms/mac/click", `{"text": "Open", "index": 2}`)
	expect(t, "a click through the API: "+body, status, http.StatusNoContent)
	status, body = post(t, server, "POST /v1/vms/mac/wait", `{"for": "text=Never", "timeout": "5m"}`)
	expect(t, "a wait through the API: "+body, status, http.StatusNoContent)
	_, body = post(t, server, "GET /v1/vms/mac/text", "")
	var served ocr.Screen
	harness.Check(t, json.Unmarshal([]byte(body), &served))
	expect(t, "the API's text", reflect.DeepEqual(served, screen), true)

	want := []image.Rectangle{cell(6, 7, 8), cell(6, 33, 5), cell(9, 25, 4)}
	var presses []image.Point
	harness.Eventually(t, "three clicks", func() bool {
		presses = pressesIn(events(), image.Pt(screen.Width, screen.Height))
		return len(presses) >= len(want)
	})
	if !slices.EqualFunc(presses, want, image.Point.In) {
		t.Errorf("the guest got clicks at %v, want one in each of %v", presses, want)
	}
}

// pressesIn returns the pixels at which a button went down.
func pressesIn(events []event, screen image.Point) (presses []image.Point) {
	var at [2]int
	for _, e := range events {
		if e.Kind == positionEvent {
			at[e.Code] = int(e.Value)
		}
		if e.Kind == keyEvent && e.Value == 1 {
			presses = append(presses, image.Pt(at[0]*screen.X, at[1]*screen.Y).Div(0x8000))
		}
	}
	return presses
}

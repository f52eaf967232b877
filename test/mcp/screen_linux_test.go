package mcp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

// The stand-in's screen is 1280x800, which the server of these tests shows at half its size.
var screenSize = image.Pt(1280, 800)

func picture(t *testing.T, answer harness.Answer) image.Image {
	t.Helper()
	return harness.Must[image.Image](t)(png.Decode(bytes.NewReader(answer.PNG)))
}

func isRed(picture image.Image, x, y int) bool {
	red, green, blue, _ := picture.At(x, y).RGBA()
	return red > 0x8000 && green == 0 && blue == 0
}

func pictures(t *testing.T, a *harness.Agent) {
	// The console has 50 lines, of which this paints the lower 25.
	a.OK("exec", `{"sudo": true, "command": "printf '\\033[0m\\033[2J\\033[26H\\033[41m\\033[J\\033[0m\\033[H' >/dev/tty1"}`)
	var answer harness.Answer
	harness.Eventually(t, "a screen whose lower half is red", func() bool {
		answer = a.OK("computer", `{"action": "screenshot"}`)
		return isRed(picture(t, answer), 320, 200) && !isRed(picture(t, answer), 320, 199)
	})
	expect(t, "the size", picture(t, answer).Bounds().Size(), image.Pt(640, 400))
	expect(t, "the size is stated", strings.Contains(answer.Text(), "640x400"), true)

	zoomed := picture(t, a.OK("computer", `{"action": "zoom", "region": [300, 190, 340, 220]}`))
	expect(t, "the zoom's size", zoomed.Bounds().Size(), image.Pt(320, 240))
	expect(t, "red begins a third of the way down", !isRed(zoomed, 160, 76) && isRed(zoomed, 160, 84), true)
	a.Refused("within the 640x400 screenshot", "computer", `{"action": "zoom", "region": [0, 0, 641, 400]}`)
}

// inputEvent is Linux's input_event.
type inputEvent struct {
	Time       [16]byte
	Kind, Code uint16
	Value      int32
}

const (
	endOfReport, keyEvent, wheelEvent, positionEvent = 0, 1, 2, 3
	repeated                                         = 2
	wheelAxis                                        = 8
)

// listen returns what the guest's kernel has got from a USB device so far.
func listen(t *testing.T, a *harness.Agent, device string) func() []inputEvent {
	shell(t, a, fmt.Sprintf(`rm -f %[1]s.events; exec 5</dev/input/%[1]s; cat <&5 >%[1]s.events 2>&1 &`, device))
	return func() []inputEvent {
		data, _ := readAll(t, a, device+".events")
		events := make([]inputEvent, len(data)/binary.Size(inputEvent{}))
		harness.Must[int](t)(binary.Decode(data, binary.LittleEndian, events))
		return events
	}
}

// buttons lists presses, releases and turns of the wheel, each with its pixel.
func buttons(events []inputEvent) (list []string) {
	var at [2]int
	var pending []string
	for _, e := range events {
		switch {
		case e.Kind == positionEvent:
			at[e.Code] = int(e.Value) * []int{screenSize.X, screenSize.Y}[e.Code] / 0x8000
		case e.Kind == keyEvent:
			pending = append(pending, []string{"left", "right", "middle"}[e.Code-0x110]+[]string{"-up", "-down"}[e.Value])
		case e.Kind == wheelEvent && e.Code == wheelAxis:
			pending = append(pending, fmt.Sprintf("wheel%+d", e.Value))
		case e.Kind == endOfReport:
			for _, action := range pending {
				list = append(list, fmt.Sprint(action, at))
			}
			pending = nil
		}
	}
	return list
}

func pointer(t *testing.T, a *harness.Agent) {
	events := listen(t, a, "tablet")
	a.Refused("off the 640x400 screenshot", "computer", `{"action": "left_click", "coordinate": [640, 0]}`)
	a.Refused("as [x, y]", "computer", `{"action": "left_click", "coordinate": [1]}`)
	a.Refused("`coordinate` is missing", "computer", `{"action": "mouse_move"}`)
	a.Refused("`coordinate` does not go with", "computer", `{"action": "type", "text": "a", "coordinate": [1, 1]}`)
	a.Refused("left_click", "computer", `{"action": "click"}`)
	a.Refused("not a modifier", "computer", `{"action": "left_click", "text": "OK"}`)
	var want []string
	for _, c := range []struct{ arguments, events string }{
		{`"left_click", "coordinate": [639, 399]`, "left-down[1279 799] left-up[1279 799]"},
		{`"right_click", "coordinate": [0, 0]`, "right-down[1 1] right-up[1 1]"},
		{`"mouse_move", "coordinate": [50, 20]`, ""},
		{`"middle_click"`, "middle-down[101 41] middle-up[101 41]"},
		{`"double_click"`, strings.Repeat("left-down[101 41] left-up[101 41] ", 2)},
		{`"triple_click"`, strings.Repeat("left-down[101 41] left-up[101 41] ", 3)},
		{`"left_mouse_down"`, "left-down[101 41]"},
		{`"left_mouse_up", "coordinate": [60, 30]`, "left-up[121 61]"},
		{`"scroll", "scroll_direction": "down", "scroll_amount": 1`, "wheel-1[121 61]"},
		{`"scroll", "scroll_direction": "left", "scroll_amount": 1, "coordinate": [5, 5]`, "wheel+1[11 11]"},
		{`"left_click_drag", "start_coordinate": [10, 15], "path": [[90, 15]], "coordinate": [166, 111]`, "left-down[21 31] left-up[333 223]"},
	} {
		a.OK("computer", `{"action": `+c.arguments+`}`)
		want = append(want, c.events)
	}
	all := strings.Join(strings.Fields(strings.Join(want, " ")), " ")
	var got string
	harness.Eventually(t, "the end of the drag", func() bool {
		got = strings.Join(buttons(events()), " ")
		return strings.Count(got, "[") >= strings.Count(all, "[") || strings.HasSuffix(got, "left-up[333 223]")
	})
	expect(t, "what the guest got", got, all)
	expect(t, "the position", a.OK("computer", `{"action": "cursor_position"}`).Text(), `{"coordinate":[166,111]}`)
}

func keyboard(t *testing.T, a *harness.Agent) {
	events := listen(t, a, "keyboard")
	a.Refused("character 4", "computer", `{"action": "type", "text": "café"}`)
	a.Refused("use write_file", "computer", `{"action": "type", "text": `+quote(strings.Repeat("x", 2001))+`}`)
	a.Refused("is not a key", "computer", `{"action": "key", "text": "cmd+nope"}`)
	a.Refused("`duration` is in seconds", "computer", `{"action": "wait", "duration": 1000}`)
	a.OK("computer", `{"action": "key", "text": "super + c", "repeat": 0}`)
	a.OK("computer", `{"action": "key", "text": "Delete", "repeat": 2}`)
	a.OK("computer", `{"action": "left_click", "text": "ctrl"}`)
	a.OK("computer", `{"action": "hold_key", "text": "shift", "duration": 0.1}`)
	a.OK("computer", `{"action": "key", "text": "BackSpace Return"}`)
	var changes []string
	harness.Eventually(t, "the last key", func() bool {
		changes = nil
		for _, e := range events() {
			if e.Kind == keyEvent && e.Value != repeated {
				changes = append(changes, fmt.Sprint(int32(e.Code)*(2*e.Value-1))) // negative when let go
			}
		}
		return len(changes) > 0 && changes[len(changes)-1] == "-28"
	})
	expect(t, "the keys", strings.Join(changes, " "), "125 46 -46 -125 111 -111 111 -111 29 -29 42 -42 14 -14 28 -28")
}

type place struct {
	Text       string
	Coordinate [2]int
	Region     [4]int
}

func text(t *testing.T, a *harness.Agent) {
	harness.NeedTesseract(t)
	// A character of the console is 8x16, so line 31, column 101 is at 800,480 on the screen and at 400,240 in a screenshot.
	a.OK("exec", `{"sudo": true, "command": "printf '\\033[0m\\033[2J\\033[31;101HSave\\033[11;21HCancel\\033[41;21HCancel\\033[H' >/dev/tty1"}`)
	isSave := func(what string, found ...place) {
		t.Helper()
		if len(found) != 1 {
			t.Fatalf("%s found %+v", what, found)
		}
		p := found[0]
		box := image.Rect(p.Region[0], p.Region[1], p.Region[2], p.Region[3])
		if p.Text != "Save" || !box.In(image.Rect(398, 238, 418, 250)) || !image.Pt(p.Coordinate[0], p.Coordinate[1]).In(box) {
			t.Errorf("%s found %+v", what, p)
		}
	}
	isSave("the wait", decode[struct{ Found []place }](t, a.OK("computer", `{"action": "wait_for_text", "text": "save", "duration": 60}`)).Found...)
	isSave("the right half", decode[struct{ Found []place }](t, a.OK("computer", `{"action": "read_text", "region": [320, 0, 640, 400]}`)).Found...)
	isSave("the click", decode[struct{ Clicked place }](t, a.OK("computer", `{"action": "click_text", "text": "Save", "index": 0}`)).Clicked)

	// The click has moved the real pointer aside. A scroll must still be on the label, and an amount of 0 is the default.
	events := listen(t, a, "tablet")
	a.OK("computer", `{"action": "scroll", "scroll_direction": "down", "scroll_amount": 0, "repeat": 0}`)
	harness.Eventually(t, "the scroll", func() bool { return len(buttons(events())) >= 3 })
	var at image.Point
	harness.Must[int](t)(fmt.Sscanf(buttons(events())[0], "wheel-1[%d %d]", &at.X, &at.Y))
	expect(t, "the scroll is on the label", at.In(image.Rect(796, 476, 836, 500)), true)

	refusal := a.Refused("pick one with `index`", "computer", `{"action": "click_text", "text": "Cancel"}`).Text()
	second := decode[struct{ Clicked place }](t, a.OK("computer", `{"action": "click_text", "text": "Cancel", "index": 2}`)).Clicked
	if at := second.Coordinate; at[1]/8 != 40 || !strings.Contains(refusal, fmt.Sprintf("at [%d, %d]", at[0], at[1])) {
		t.Errorf("the click was at %v, after %q", at, refusal)
	}
}

func TestCoordinatesForAScreenOfAnotherSizeAreRefused(t *testing.T) {
	h, display := harness.New(t).WithDisplay()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t))...)
	a := h.Agent("--vm", "mac")
	display.Show(image.NewRGBA(image.Rect(0, 0, 640, 480)))
	a.OK("computer", `{"action": "screenshot"}`)
	a.Refused("not known until", "computer", `{"action": "cursor_position"}`)

	large := image.NewRGBA(image.Rect(0, 0, 1920, 1080))
	draw.Draw(large, image.Rect(1500, 900, 1530, 930), image.NewUniform(color.RGBA{R: 0xff, A: 0xff}), image.Point{}, draw.Src)
	display.Show(large)
	const click = `{"action": "left_click", "coordinate": [10, 10]}`
	a.Refused("take a new screenshot", "computer", click)
	shown := picture(t, a.OK("computer", `{"action": "screenshot"}`))
	expect(t, "the size", shown.Bounds().Size(), image.Pt(1280, 720))
	expect(t, "the square is where it belongs", isRed(shown, 1000, 600) && isRed(shown, 1019, 619) && !isRed(shown, 999, 600) && !isRed(shown, 1019, 620), true)
	a.OK("computer", click)
}

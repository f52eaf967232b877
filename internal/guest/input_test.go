package guest

import (
	"context"
	"image"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
)

func TestChordsAsPeopleWriteThem(t *testing.T) {
	for chord, want := range map[string]string{
		"cmd-space": "meta_l spc", "Command+Shift+4": "meta_l shift 4", "cmd-Q": "meta_l q", "Q": "shift q",
		"ctrl + alt + Delete": "ctrl alt backspace", "cmd--": "meta_l minus", "cmd-+": "meta_l shift equal",
		"shift-?": "shift slash", "-": "minus", "F12": "f12", "cmd": "meta_l", "opt-Page-Up": "alt pgup",
		"Return": "ret", "alt+Tab": "alt tab", "super": "meta_l", "Page_Down": "pgdn", "Next": "pgdn", "BackSpace": "backspace",
		"KP_Enter": "kp_enter", "KP_7": "kp_7", "ctrl+minus": "ctrl minus", "Super_L+bracketleft": "meta_l bracket_left",
		"Control_R+question": "ctrl_r shift slash", "ARROWLEFT": "left", "cmd-ctrl-alt-shift-Shift_R-a": "",
		"": "", "cmd-": "", "a-b": "", "f13": "", "hyper-a": "", "é": "",
	} {
		keys, err := parseChord(chord, false)
		if got := strings.Join(keys, " "); got != want || (err != nil) != (want == "") {
			t.Errorf("%q is %q and %v, want %q", chord, got, err, want)
		}
	}
}

func FuzzParseChord(f *testing.F) {
	f.Add("cmd-shift-+")
	f.Add("ctrl+ctrl+ctrl")
	f.Fuzz(func(t *testing.T, chord string) {
		keys, err := parseChord(chord, false)
		// Four modifiers and a key, down and up, fit the 16 events that QEMU queues.
		if err == nil && (len(keys) == 0 || len(keys) > 5 || slices.Contains(keys, "")) {
			t.Errorf("%q is %q", chord, keys)
		}
	})
}

func TestEachLineEndingTypesOneEnter(t *testing.T) {
	want, err := Typing("a\nb\n", KeyInterval)
	check(t, err)
	if got, err := Typing("a\r\nb\r", KeyInterval); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
	for _, text := range []string{"paßword", "a\x1b", "\xff", strings.Repeat("a", int(MaxText)+1)} {
		if _, err := Typing(text, KeyInterval); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), text) {
			t.Errorf("%.10q: %v", text, err)
		}
	}
}

func TestBadClicksAreRefused(t *testing.T) {
	for _, click := range []Click{
		{At: new(image.Pt(800, 0))},
		{At: new(image.Pt(0, -1))},
		{DragTo: new(image.Pt(0, 600))},
		{Button: "wheel-up"},
		{Scroll: new(1001)},
		{Scroll: new(1), Double: true},
		{Scroll: new(1), Button: "right"},
		{Double: true, DragTo: &image.Point{}},
		{Double: true, Triple: true},
		{Down: true, Up: true},
		{ScrollX: new(-1001)},
		{ScrollX: new(1), Down: true},
		{Via: []image.Point{{}}},
		{Via: []image.Point{{800, 0}}, DragTo: &image.Point{}},
		{Via: make([]image.Point, MaxPath+1), DragTo: &image.Point{}},
		{Modifiers: []string{"cmd-a"}},
		{Modifiers: []string{""}},
	} {
		if _, err := Clicking(click, image.Pt(800, 600)); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: %v", click, err)
		}
	}
}

type cancellingDevices struct {
	cancel context.CancelFunc
	sent   []qemu.InputEvent
}

func (d *cancellingDevices) Close() error { return nil }

func (d *cancellingDevices) SendInput(ctx context.Context, events ...qemu.InputEvent) error {
	d.cancel()
	if ctx.Err() == nil {
		d.sent = append(d.sent, events...)
	}
	return ctx.Err()
}

func TestCancelledInputLeavesNoKeyDown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	devices := &cancellingDevices{cancel: cancel}
	in, err := Pressing(Keys{Chords: []string{"cmd-q", "enter"}})
	check(t, err)
	err = in.Play(ctx, func(context.Context) (Devices, error) { return devices, nil })
	want := []qemu.InputEvent{qemu.KeyEvent("meta_l", true), qemu.KeyEvent("q", true), qemu.KeyEvent("q", false), qemu.KeyEvent("meta_l", false)}
	if err == nil || !reflect.DeepEqual(devices.sent, want) {
		t.Errorf("got %v after %d events", err, len(devices.sent))
	}
}

func TestCancelledHoldLetsTheKeyGo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	devices := &cancellingDevices{cancel: cancel}
	in, err := Pressing(Keys{Chords: []string{"shift"}, Hold: MaxHold})
	check(t, err)
	connections := 0
	err = in.Play(ctx, func(ctx context.Context) (Devices, error) {
		connections++
		return devices, ctx.Err()
	})
	want := []qemu.InputEvent{qemu.KeyEvent("shift", true), qemu.KeyEvent("shift", false)}
	if err == nil || connections != 2 || !reflect.DeepEqual(devices.sent, want) {
		t.Errorf("got %v after %d events on %d connections", err, len(devices.sent), connections)
	}
}

func TestDeleteErasesToTheRightOnlyOnRequest(t *testing.T) {
	for chord, want := range map[string]string{"Delete": "delete", "alt+DELETE": "alt delete", "BackSpace": "backspace"} {
		if keys, err := parseChord(chord, true); strings.Join(keys, " ") != want {
			t.Errorf("%q is %q and %v, want %q", chord, keys, err, want)
		}
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	one := []string{"a"}
	for _, keys := range []Keys{
		{},
		{Chords: one, Repeat: new(0)},
		{Chords: one, Repeat: new(MaxRepeat + 1)},
		{Chords: slices.Repeat(one, 100), Repeat: new(MaxRepeat)},
		{Chords: one, Hold: MaxHold + 1},
		{Chords: one, Hold: time.Second, Repeat: new(2)},
		{Chords: []string{"a", "b"}, Hold: time.Second},
	} {
		if _, err := Pressing(keys); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: %v", keys, err)
		}
	}
}

// trace spells each gesture's events, with | between two gestures. Each pixel comes once, however long the pointer stays.
func trace(in Input, screen image.Point) string {
	var words []string
	for _, g := range in.gestures {
		for _, s := range g {
			if s.events[0].Type == "abs" {
				x, y := *s.events[0].Data.Value, *s.events[1].Data.Value
				words = append(words, image.Pt(x*screen.X, y*screen.Y).Div(qemu.AxisMax+1).String())
				continue
			}
			for _, e := range s.events {
				sign := map[bool]string{true: "+", false: "-"}[*e.Data.Down]
				words = append(words, sign+e.Data.Key.Data+string(e.Data.Button))
			}
		}
		words = append(words, "|")
	}
	return strings.Join(slices.Compact(words[:len(words)-1]), " ")
}

func TestWhatAClickSends(t *testing.T) {
	screen := image.Pt(800, 600)
	at := new(image.Pt(5, 6))
	for want, click := range map[string]Click{
		"(5,6) +left -left +left -left +left -left":         {At: at, Triple: true},
		"(5,6) +meta_l +shift +right -right -shift -meta_l": {At: at, Button: "right", Modifiers: []string{"Cmd+shift", "super"}},
		"(5,6) +left":                         {At: at, Down: true},
		"-left":                               {Up: true},
		"(2,6) (3,6) (4,6) (5,6) -left":       {At: at, Up: true},
		"+left (2,6) (3,6) (4,6) (5,6) -left": {DragTo: at},
		"(5,6) +alt +left (5,6) (6,6) (7,6) (7,7) -left -alt":         {At: at, Via: []image.Point{{7, 6}}, DragTo: new(image.Pt(7, 7)), Modifiers: []string{"alt"}},
		"(5,6) | +ctrl +wheel-up -wheel-up -ctrl":                     {At: at, Scroll: new(-1), Modifiers: []string{"ctrl"}},
		"+wheel-up -wheel-up | +shift +wheel-down -wheel-down -shift": {Scroll: new(-1), ScrollX: new(1)},
	} {
		in, err := Clicking(click, screen)
		check(t, err)
		if got := trace(in, screen); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

package guest

import (
	"cmp"
	"image"
	"slices"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/vocab"
)

// The limits of a Click.
const (
	MaxScroll = 1000
	MaxPath   = 100
)

const (
	// macOS takes one jump with the button down for a click, so a drag goes in steps.
	dragSteps    = 20
	dragStepTime = 20 * time.Millisecond
	// turnsPerGesture bounds how long a scroll keeps other commands from QEMU.
	turnsPerGesture = 10
)

// The options of a click, as messages name them.
const (
	buttonField  vocab.Field = "button"
	doubleField  vocab.Field = "double"
	tripleField  vocab.Field = "triple"
	downField    vocab.Field = "down"
	upField      vocab.Field = "up"
	dragToField  vocab.Field = "drag_to"
	viaField     vocab.Field = "via"
	scrollField  vocab.Field = "scroll"
	scrollXField vocab.Field = "scroll_x"
)

// Click is a use of the pointer. It is one click, unless one of the fields from Double on says otherwise.
type Click struct {
	At        *image.Point // a pixel of the screenshot; where the pointer is if nil
	Button    string       // left, which is the default, right or middle
	Modifiers []string     // keys that are held meanwhile, such as "cmd" or "ctrl+shift"

	Double  bool          // click twice
	Triple  bool          // click three times
	Down    bool          // press the button, and leave it down
	Up      bool          // let the button go
	DragTo  *image.Point  // let go there
	Via     []image.Point // the pixels that a drag passes on its way
	Scroll  *int          // turn the wheel down by this many steps, or up if negative, and press nothing
	ScrollX *int          // the same to the right, or to the left if negative; may go with Scroll
}

func (c Click) button() qemu.Button { return qemu.Button(cmp.Or(c.Button, "left")) }

func (c Click) scrolls() bool { return c.Scroll != nil || c.ScrollX != nil }

// IsPlain reports whether the click is one, two or three presses, and no drag, scroll or half of a press.
func (c Click) IsPlain() bool { return !c.Down && !c.Up && c.DragTo == nil && !c.scrolls() }

// kinds returns the options given of those that exclude each other.
func (c Click) kinds() []vocab.Field {
	var given []vocab.Field
	for _, kind := range []struct {
		field vocab.Field
		given bool
	}{
		{scrollField, c.Scroll != nil},
		{scrollXField, c.ScrollX != nil && c.Scroll == nil},
		{doubleField, c.Double},
		{tripleField, c.Triple},
		{downField, c.Down},
		{upField, c.Up},
		{dragToField, c.DragTo != nil},
	} {
		if kind.given {
			given = append(given, kind.field)
		}
	}
	return given
}

// Check reports what is wrong with the click on any screen.
func (c Click) Check() error {
	for _, steps := range []*int{c.Scroll, c.ScrollX} {
		if steps != nil && (*steps < -MaxScroll || *steps > MaxScroll) {
			return fault.Invalid.Errorf("cannot scroll by %d steps; the limit is %d each way", *steps, MaxScroll)
		}
	}
	kinds := c.kinds()
	switch {
	case !slices.Contains([]qemu.Button{qemu.ButtonLeft, qemu.ButtonRight, qemu.ButtonMiddle}, c.button()):
		return fault.Invalid.Errorf("%q is not a button; use left, right or middle", c.Button)
	case len(kinds) > 1:
		return fault.Invalid.Errorf("give only one of %s and %s", kinds[0], kinds[1])
	case c.scrolls() && c.button() != qemu.ButtonLeft:
		return fault.Invalid.Errorf("a scroll presses no button; give %s without %s", kinds[0], buttonField)
	case len(c.Via) > 0 && c.DragTo == nil:
		return fault.Invalid.Errorf("%s is the way of a drag; give %s too", viaField, dragToField)
	case len(c.Via) > MaxPath:
		return fault.Invalid.Errorf("a drag passes at most %d pixels, not %d", MaxPath, len(c.Via))
	}
	_, err := parseModifiers(c.Modifiers)
	return err
}

// path returns the pixels that the click names, in order.
func (c Click) path() []image.Point {
	var path []image.Point
	if c.At != nil {
		path = append(path, *c.At)
	}
	path = append(path, c.Via...)
	if c.DragTo != nil {
		path = append(path, *c.DragTo)
	}
	return path
}

// Moving is the input that puts the pointer on a pixel of a screen of the given size.
func Moving(to, screen image.Point) (Input, error) {
	if err := onScreen(to, screen); err != nil {
		return Input{}, err
	}
	return Input{gestures: []gesture{append(approach(to, screen), moveTo(to, screen, moveTime))}}, nil
}

// Clicking is the input for a click on a screen of the given size.
func Clicking(c Click, screen image.Point) (Input, error) {
	if err := c.Check(); err != nil {
		return Input{}, err
	}
	for _, pixel := range c.path() {
		if err := onScreen(pixel, screen); err != nil {
			return Input{}, err
		}
	}
	modifiers, err := parseModifiers(c.Modifiers)
	if err != nil {
		return Input{}, err
	}
	var arrive gesture
	if c.At != nil && c.Up {
		arrive = approach(*c.At, screen)
	}
	if c.At != nil {
		arrive = append(arrive, moveTo(*c.At, screen, moveTime))
	}
	if !c.scrolls() {
		return Input{gestures: []gesture{append(arrive, holding(modifiers, c.buttonSteps(screen))...)}}, nil
	}
	var in Input
	if arrive != nil {
		in.gestures = append(in.gestures, arrive)
	}
	if c.Scroll != nil {
		in.gestures = append(in.gestures, scrolling(*c.Scroll, modifiers)...)
	}
	if c.ScrollX != nil {
		// QEMU's tablet has only one wheel. macOS scrolls sideways when that turns with shift held.
		in.gestures = append(in.gestures, scrolling(*c.ScrollX, appendNew(modifiers, shiftKey))...)
	}
	return in, nil
}

// buttonSteps is what the button does once the pointer has arrived.
func (c Click) buttonSteps(screen image.Point) gesture {
	down := setButton(c.button(), true)
	up := setButton(c.button(), false)
	switch {
	case c.Double:
		return gesture{down, up, down, up}
	case c.Triple:
		return gesture{down, up, down, up, down, up}
	case c.Down:
		return gesture{down}
	case c.Up:
		return gesture{up}
	case c.DragTo != nil && c.At == nil:
		return slices.Concat(gesture{down}, approach(c.path()[0], screen), along(c.path(), screen), gesture{up})
	case c.DragTo != nil:
		return slices.Concat(gesture{down}, along(c.path(), screen), gesture{up})
	}
	return gesture{down, up}
}

// along moves the pointer through each pixel of a path, in straight lines.
func along(path []image.Point, screen image.Point) gesture {
	var moves gesture
	steps := max(1, dragSteps/max(1, len(path)-1))
	for i, from := range path[:len(path)-1] {
		for step := range steps {
			pixel := from.Add(path[i+1].Sub(from).Mul(step).Div(steps))
			moves = append(moves, moveTo(pixel, screen, dragStepTime))
		}
	}
	return append(moves, moveTo(path[len(path)-1], screen, moveTime))
}

// approach crosses the last few pixels before one. Nobody knows where the pointer was,
// or whether a button is down. If one is, these steps make the move a drag.
func approach(to, screen image.Point) gesture {
	var moves gesture
	for distance := 3; distance > 0; distance-- {
		x := to.X - distance
		if x < 0 {
			x = min(to.X+distance, screen.X-1)
		}
		moves = append(moves, moveTo(image.Pt(x, to.Y), screen, dragStepTime))
	}
	return moves
}

// holding keeps keys down during some steps.
func holding(keys []string, steps gesture) gesture {
	if len(keys) == 0 {
		return steps
	}
	downAndUp := press(keys, pressTime, pressTime)
	return slices.Concat(downAndUp[:1], steps, downAndUp[1:])
}

func scrolling(steps int, modifiers []string) []gesture {
	wheel := qemu.WheelDown
	if steps < 0 {
		wheel = qemu.WheelUp
		steps = -steps
	}
	turn := step{[]qemu.InputEvent{qemu.ButtonEvent(wheel, true), qemu.ButtonEvent(wheel, false)}, KeyInterval}
	var gestures []gesture
	for turns := range slices.Chunk(slices.Repeat(gesture{turn}, steps), turnsPerGesture) {
		gestures = append(gestures, holding(modifiers, turns))
	}
	return gestures
}

func onScreen(pixel, screen image.Point) error {
	if !pixel.In(image.Rectangle{Max: screen}) {
		return fault.Invalid.Errorf("%d,%d is off the %dx%d screen; give a pixel of its screenshot, counted from 0,0 at the top left",
			pixel.X, pixel.Y, screen.X, screen.Y)
	}
	return nil
}

// moveTo aims at the pixel's centre, so that it is hit however the guest rounds.
func moveTo(pixel, screen image.Point, after time.Duration) step {
	scale := func(at, length int) int { return (2*at + 1) * (qemu.AxisMax + 1) / (2 * length) }
	return step{qemu.MoveEvents(scale(pixel.X, screen.X), scale(pixel.Y, screen.Y)), after}
}

func setButton(button qemu.Button, down bool) step {
	return step{[]qemu.InputEvent{qemu.ButtonEvent(button, down)}, pressTime}
}

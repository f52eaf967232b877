package qemu

import "context"

// AxisMax is the tablet's coordinate of the screen's right and bottom edges.
const AxisMax = 0x7fff

// Button is a pointer button. A step of a wheel is a press and a release.
type Button string

// The buttons.
const (
	ButtonLeft   Button = "left"
	ButtonMiddle Button = "middle"
	ButtonRight  Button = "right"
	WheelUp      Button = "wheel-up"
	WheelDown    Button = "wheel-down"
)

// InputEvent is one change of the keyboard or the tablet.
type InputEvent struct {
	Type string    `json:"type"`
	Data inputData `json:"data"`
}

type inputData struct {
	Down   *bool   `json:"down,omitempty"`
	Key    keyCode `json:"key,omitzero"`
	Button Button  `json:"button,omitempty"`
	Axis   string  `json:"axis,omitempty"`
	Value  *int    `json:"value,omitempty"`
}

type keyCode struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

// KeyEvent presses or releases the key with this QKeyCode, such as "a" or "meta_l".
func KeyEvent(qcode string, down bool) InputEvent {
	return InputEvent{"key", inputData{Down: &down, Key: keyCode{"qcode", qcode}}}
}

// ButtonEvent presses or releases a pointer button.
func ButtonEvent(button Button, down bool) InputEvent {
	return InputEvent{"btn", inputData{Down: &down, Button: button}}
}

// MoveEvents put the pointer at x and y, each from 0 to AxisMax.
func MoveEvents(x, y int) []InputEvent {
	return []InputEvent{{"abs", inputData{Axis: "x", Value: &x}}, {"abs", inputData{Axis: "y", Value: &y}}}
}

// SendInput delivers the events together.
func (m *Monitor) SendInput(ctx context.Context, events ...InputEvent) error {
	return do(ctx, m, "input-send-event", struct {
		Events []InputEvent `json:"events"`
	}{events})
}

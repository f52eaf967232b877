package access

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"image/png"
	"time"

	"golang.org/x/image/draw"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// FullSize is the width of a screenshot that is not scaled down.
const FullSize = 0

// Capture returns what a running VM's screen shows, at its true size.
func Capture(ctx context.Context, s *store.Store, name string) (*image.RGBA, error) {
	monitor, err := dialMonitor(ctx, s, name)
	if err != nil {
		return nil, err
	}
	defer monitor.Close()
	return monitor.Screenshot(ctx)
}

// Screenshot returns a PNG of a running VM's screen, scaled down to at most width pixels across.
func Screenshot(ctx context.Context, s *store.Store, name string, width int) ([]byte, error) {
	if width < 0 {
		return nil, fault.Invalid.Errorf("the width cannot be negative")
	}
	picture, err := Capture(ctx, s, name)
	if err != nil {
		return nil, err
	}
	if full := picture.Bounds(); width != FullSize && width < full.Dx() {
		small := image.NewRGBA(image.Rect(0, 0, width, max(1, full.Dy()*width/full.Dx())))
		draw.BiLinear.Scale(small, small.Bounds(), picture, full, draw.Src, nil)
		picture = small
	}
	var encoded bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture)
	return encoded.Bytes(), err
}

// Type types text on a US keyboard, a character every interval (see guest.KeyInterval).
// If any character has no key, nothing is typed. Caps Lock is off while it types.
func Type(ctx context.Context, s *store.Store, name, text string, interval time.Duration) error {
	input, err := guest.Typing(text, interval)
	if err != nil {
		return err
	}
	capsLock, err := isCapsLockOn(ctx, s, name)
	if err != nil {
		return err
	}
	if !capsLock {
		return sendInput(ctx, s, name, input)
	}
	if err := toggleCapsLock(ctx, s, name); err != nil {
		return err
	}
	typingErr := sendInput(ctx, s, name, input)
	toggleErr := toggleCapsLock(ctx, s, name)
	return cmp.Or(typingErr, toggleErr)
}

func isCapsLockOn(ctx context.Context, s *store.Store, name string) (bool, error) {
	monitor, err := dialMonitor(ctx, s, name)
	if err != nil {
		return false, err
	}
	defer monitor.Close()
	return monitor.CapsLock(ctx)
}

// toggleCapsLock is not cancelled, so that Caps Lock ends as it began.
func toggleCapsLock(ctx context.Context, s *store.Store, name string) error {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	return sendInput(ctx, s, name, guest.ToggleCapsLock())
}

// PressKeys presses chords such as "cmd-space", one after the other.
func PressKeys(ctx context.Context, s *store.Store, name string, keys guest.Keys) error {
	input, err := guest.Pressing(keys)
	if err != nil {
		return err
	}
	return sendInput(ctx, s, name, input)
}

// MovePointer puts the pointer on a pixel of the screenshot. With a button down, that is a drag.
func MovePointer(ctx context.Context, s *store.Store, name string, to image.Point) error {
	return sendPointerInput(ctx, s, name, func(screen image.Point) (guest.Input, error) { return guest.Moving(to, screen) })
}

// Click clicks, drags or scrolls at a pixel of the screenshot.
func Click(ctx context.Context, s *store.Store, name string, click guest.Click) error {
	if err := click.Check(); err != nil {
		return err
	}
	return sendPointerInput(ctx, s, name, func(screen image.Point) (guest.Input, error) { return guest.Clicking(click, screen) })
}

// sendPointerInput measures the screen first: the guest may change its size at any time.
func sendPointerInput(ctx context.Context, s *store.Store, name string, plan func(screen image.Point) (guest.Input, error)) error {
	picture, err := Capture(ctx, s, name)
	if err != nil {
		return err
	}
	input, err := plan(picture.Bounds().Size())
	if err != nil {
		return err
	}
	return sendInput(ctx, s, name, input)
}

func sendInput(ctx context.Context, s *store.Store, name string, input guest.Input) error {
	if _, err := requireRunning(ctx, s, name); err != nil {
		return err
	}
	return input.Play(ctx, func(ctx context.Context) (guest.Devices, error) {
		return qemu.Dial(ctx, s.Dir.Machine(name).Path(state.CommandSocket))
	})
}

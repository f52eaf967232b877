package vm

import (
	"bytes"
	"context"
	"image"
	"image/png"
	"time"

	"golang.org/x/image/draw"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

func (m *Manager) screen(ctx context.Context, name string) (picture image.Image, err error) {
	err = m.withMonitor(ctx, name, func(monitor *qemu.Monitor) (err error) {
		picture, err = monitor.Screenshot(ctx)
		return err
	})
	return picture, err
}

// Screenshot returns a PNG of a running VM's screen.
func (m *Manager) Screenshot(ctx context.Context, name string) ([]byte, error) {
	return m.Thumbnail(ctx, name, 0)
}

// Thumbnail is Screenshot, scaled down to at most width pixels across unless that is 0.
func (m *Manager) Thumbnail(ctx context.Context, name string, width int) ([]byte, error) {
	if width < 0 {
		return nil, fault.Invalid.Errorf("the width cannot be negative")
	}
	picture, err := m.screen(ctx, name)
	if err != nil {
		return nil, err
	}
	if full := picture.Bounds(); width > 0 && width < full.Dx() {
		small := image.NewRGBA(image.Rect(0, 0, width, max(1, full.Dy()*width/full.Dx())))
		draw.BiLinear.Scale(small, small.Bounds(), picture, full, draw.Src, nil)
		picture = small
	}
	var encoded bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture)
	return encoded.Bytes(), err
}

// Type types text on a US keyboard, a character every interval (see guest.KeyInterval).
// If any character has no key, nothing is typed.
func (m *Manager) Type(ctx context.Context, name, text string, interval time.Duration) error {
	input, err := guest.Typing(text, interval)
	if err != nil {
		return err
	}
	return m.play(ctx, name, input)
}

// Key presses chords such as "cmd-space", one after the other.
func (m *Manager) Key(ctx context.Context, name string, chords []string) error {
	input, err := guest.Chords(chords)
	if err != nil {
		return err
	}
	return m.play(ctx, name, input)
}

// Move puts the pointer on a pixel of the screenshot.
func (m *Manager) Move(ctx context.Context, name string, to image.Point) error {
	return m.point(ctx, name, func(screen image.Point) (guest.Input, error) { return guest.Moving(to, screen) })
}

// Click clicks, drags or scrolls at a pixel of the screenshot.
func (m *Manager) Click(ctx context.Context, name string, click guest.Click) error {
	if err := click.Check(); err != nil {
		return err
	}
	return m.point(ctx, name, func(screen image.Point) (guest.Input, error) { return guest.Clicking(click, screen) })
}

// point measures the screen first: the guest may change its size at any time.
func (m *Manager) point(ctx context.Context, name string, plan func(screen image.Point) (guest.Input, error)) error {
	picture, err := m.screen(ctx, name)
	if err != nil {
		return err
	}
	input, err := plan(picture.Bounds().Size())
	if err != nil {
		return err
	}
	return m.play(ctx, name, input)
}

func (m *Manager) play(ctx context.Context, name string, input guest.Input) error {
	if _, err := m.live(name); err != nil {
		return err
	}
	return input.Play(ctx, func(ctx context.Context) (guest.Devices, error) {
		return qemu.Dial(ctx, m.Dir.Machine(name).Path(state.CommandSocket))
	})
}

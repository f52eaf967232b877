package engine

import (
	"context"
	"image"
	"net"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/vm/access"
)

// DialScreen returns a VNC connection to a running VM.
func (e *Engine) DialScreen(ctx context.Context, name string) (net.Conn, error) {
	return access.DialScreen(ctx, e.store, name)
}

// Capture returns what a running VM's screen shows, at its true size.
func (e *Engine) Capture(ctx context.Context, name string) (image.Image, error) {
	picture, err := access.Capture(ctx, e.store, name)
	if err != nil {
		return nil, err
	}
	return picture, nil
}

// Screenshot returns a PNG of a running VM's screen, at most width pixels across or access.FullSize.
func (e *Engine) Screenshot(ctx context.Context, name string, width int) ([]byte, error) {
	return access.Screenshot(ctx, e.store, name, width)
}

// Type types text on a US keyboard, a character every interval.
func (e *Engine) Type(ctx context.Context, name, text string, interval time.Duration) error {
	return access.Type(ctx, e.store, name, text, interval)
}

// PressKeys presses chords such as "cmd-space", one after the other, or holds one down for a time.
func (e *Engine) PressKeys(ctx context.Context, name string, keys guest.Keys) error {
	return access.PressKeys(ctx, e.store, name, keys)
}

// MovePointer puts the pointer on a pixel of the screenshot. With a button down, that is a drag.
func (e *Engine) MovePointer(ctx context.Context, name string, to image.Point) error {
	return access.MovePointer(ctx, e.store, name, to)
}

// Click clicks, drags, scrolls, or presses or releases a button, at a pixel of the screenshot or where the pointer is.
func (e *Engine) Click(ctx context.Context, name string, click guest.Click) error {
	return access.Click(ctx, e.store, name, click)
}

// ReadScreen returns the text on a running VM's screen, with its boxes.
func (e *Engine) ReadScreen(ctx context.Context, name string) (ocr.Screen, error) {
	return access.ReadScreen(ctx, e.store, name)
}

// WaitForText returns the places that show a phrase, once there is one, and the size of the screen that showed it.
// The phrase may be part of a longer text.
func (e *Engine) WaitForText(ctx context.Context, name, phrase string, timeout time.Duration) ([]ocr.Match, image.Point, error) {
	return access.WaitForText(ctx, e.store, name, phrase, timeout)
}

// ClickText makes a click at the one place that a query names, and returns that place and the screen's size. The click's At is ignored.
// With no match (fault.NotFound) or several (fault.Conflict) it clicks nothing, and the error says what was seen.
func (e *Engine) ClickText(ctx context.Context, name string, query ocr.Query, click guest.Click) (ocr.Match, image.Point, error) {
	return access.ClickText(ctx, e.store, name, query, click)
}

package engine

import (
	"context"
	"image"
	"net"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
)

// DialScreen returns a VNC connection to a running VM.
func (e *Engine) DialScreen(ctx context.Context, name string) (net.Conn, error) {
	return access.DialScreen(ctx, e.store, name)
}

// Capture returns what a running VM's screen shows, at its true size.
func (e *Engine) Capture(ctx context.Context, name string) (image.Image, error) {
	return access.Capture(ctx, e.store, name)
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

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

// Screenshot returns a PNG of a running VM's screen, at most width pixels across or access.FullSize.
func (e *Engine) Screenshot(ctx context.Context, name string, width int) ([]byte, error) {
	return access.Screenshot(ctx, e.store, name, width)
}

// Type types text on a US keyboard, a character every interval.
func (e *Engine) Type(ctx context.Context, name, text string, interval time.Duration) error {
	return access.Type(ctx, e.store, name, text, interval)
}

// PressKeys presses chords such as "cmd-space", one after the other.
func (e *Engine) PressKeys(ctx context.Context, name string, chords []string) error {
	return access.PressKeys(ctx, e.store, name, chords)
}

// MovePointer puts the pointer on a pixel of the screenshot.
func (e *Engine) MovePointer(ctx context.Context, name string, to image.Point) error {
	return access.MovePointer(ctx, e.store, name, to)
}

// Click clicks, drags or scrolls at a pixel of the screenshot.
func (e *Engine) Click(ctx context.Context, name string, click guest.Click) error {
	return access.Click(ctx, e.store, name, click)
}

package access

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

const (
	textPollInterval = 500 * time.Millisecond
	// clickAttempts is how often a screen is read again because the text moved meanwhile.
	clickAttempts = 3
)

// captureToRead is Capture, after a check for Tesseract.
func captureToRead(ctx context.Context, s *store.Store, name string) (*image.RGBA, error) {
	if err := ocr.Available(); err != nil {
		return nil, err
	}
	return Capture(ctx, s, name)
}

// ReadScreen returns the text on a running VM's screen.
func ReadScreen(ctx context.Context, s *store.Store, name string) (ocr.Screen, error) {
	picture, err := captureToRead(ctx, s, name)
	if err != nil {
		return ocr.Screen{}, err
	}
	return ocr.Read(ctx, picture)
}

// WaitForText returns the places that show a phrase, once there is one, and the size of the screen that showed it.
// The phrase may be part of a longer text.
func WaitForText(ctx context.Context, s *store.Store, name, phrase string, timeout time.Duration) ([]ocr.Match, image.Point, error) {
	if err := (ocr.Query{Phrase: phrase}).Check(); err != nil {
		return nil, image.Point{}, err
	}
	var matches []ocr.Match
	var size image.Point
	err := wait.Within(ctx, timeout, fmt.Sprintf("vm %q did not show the text", name), func(ctx context.Context) (err error) {
		matches, size, err = pollForText(ctx, phrase, func(ctx context.Context) (*image.RGBA, error) { return captureToRead(ctx, s, name) })
		return err
	})
	return matches, size, err
}

// camera takes a picture of a screen.
type camera func(context.Context) (*image.RGBA, error)

// pollForText reads the screen whenever it has changed. When ctx ends, the error says what it last showed.
func pollForText(ctx context.Context, phrase string, capture camera) ([]ocr.Match, image.Point, error) {
	var last *image.RGBA
	var missing error
	look := func() ([]ocr.Match, error) {
		picture, err := capture(ctx)
		if err != nil || last != nil && isUnchanged(last, picture, picture.Bounds()) {
			return nil, err
		}
		screen, err := ocr.Read(ctx, picture)
		if err != nil {
			return nil, err
		}
		last = picture
		missing = screen.Missing(phrase)
		return screen.Find(phrase), nil
	}
	for {
		matches, err := look()
		if err == nil && len(matches) == 0 {
			err = wait.Sleep(ctx, textPollInterval)
		}
		switch {
		case len(matches) > 0:
			return matches, last.Bounds().Size(), nil
		case ctx.Err() != nil && missing != nil:
			return nil, image.Point{}, missing
		case err != nil:
			return nil, image.Point{}, err
		}
	}
}

// ClickText makes a click at the one place that a query names, and returns that place. The click's At is ignored.
// It also returns the size of the screen that it read, even with an error that names places on it.
// After a plain click, it moves the pointer to the screen's right edge.
func ClickText(ctx context.Context, s *store.Store, name string, query ocr.Query, click guest.Click) (ocr.Match, image.Point, error) {
	if err := query.Check(); err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	if err := click.Check(); err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	match, screen, err := locate(ctx, query, func(ctx context.Context) (*image.RGBA, error) { return captureToRead(ctx, s, name) })
	if err != nil {
		return ocr.Match{}, screen, err
	}
	click.At = new(match.Box.Center())
	input, err := guest.Clicking(click, screen)
	if err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	if err := sendInput(ctx, s, name, input); err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	if !click.IsPlain() {
		return match, screen, nil
	}
	// macOS draws the pointer into the picture. It would hide the label that the next pane has in the same place.
	aside, err := guest.Moving(image.Pt(screen.X-1, screen.Y/2), screen)
	if err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	return match, screen, sendInput(ctx, s, name, aside)
}

// locate returns the match and the screen's size. Reading takes time, so it then checks that the text is still there.
func locate(ctx context.Context, query ocr.Query, capture camera) (ocr.Match, image.Point, error) {
	before, err := capture(ctx)
	if err != nil {
		return ocr.Match{}, image.Point{}, err
	}
	for range clickAttempts {
		match, err := ocr.Locate(ctx, before, query)
		if err != nil {
			return ocr.Match{}, before.Bounds().Size(), err
		}
		after, err := capture(ctx)
		if err != nil {
			return ocr.Match{}, image.Point{}, err
		}
		if isUnchanged(before, after, match.Box.Rectangle()) {
			return match, after.Bounds().Size(), nil
		}
		before = after
	}
	return ocr.Match{}, image.Point{}, fault.Conflict.Errorf("%q keeps moving or changing on the screen, so nothing was clicked", query.Phrase)
}

// isUnchanged reports whether two pictures have one size, and the same pixels in an area.
func isUnchanged(before, after *image.RGBA, area image.Rectangle) bool {
	if before.Rect != after.Rect {
		return false
	}
	for y := area.Min.Y; y < area.Max.Y; y++ {
		start, end := before.PixOffset(area.Min.X, y), before.PixOffset(area.Max.X, y)
		if !bytes.Equal(before.Pix[start:end], after.Pix[start:end]) {
			return false
		}
	}
	return true
}

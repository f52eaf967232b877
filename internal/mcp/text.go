package mcp

import (
	"context"
	"errors"
	"fmt"
	"image"
	"regexp"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/vocab"
)

const (
	defaultTextWait = 30 * time.Second
	// The limits of one reply.
	maxPlaces    = 200
	maxPlaceText = 16 << 10
)

// place is some text on the screen, in the screenshot's pixels.
type place struct {
	Text       string `json:"text"`
	Coordinate [2]int `json:"coordinate"` // its centre
	Region     [4]int `json:"region"`
}

func (v view) place(text string, box ocr.Box) place {
	centre := v.shownPixel(box.Center())
	region := v.shownBox(box.Rectangle())
	return place{text, [2]int{centre.X, centre.Y}, [4]int{region.Min.X, region.Min.Y, region.Max.X, region.Max.Y}}
}

// places is text that was found, up to the limits.
type places struct {
	Width  int     `json:"width"` // of the screenshot
	Height int     `json:"height"`
	Found  []place `json:"found"`
	Cut    int     `json:"more_cut,omitempty"`

	bytes int
}

func (v view) noPlaces() places { return places{Width: v.shown.X, Height: v.shown.Y, Found: []place{}} }

func (all *places) add(p place) {
	all.bytes += len(p.Text)
	if len(all.Found) == maxPlaces || all.bytes > maxPlaceText {
		all.Cut++
		return
	}
	all.Found = append(all.Found, p)
}

func (s screen) readText(ctx context.Context, in computerInput) (reply, error) {
	var part *image.Rectangle
	if len(in.Region) > 0 {
		_, v, err := s.captureIfSameSize(ctx)
		if err != nil {
			return nil, err
		}
		box, err := v.screenBox(in.Region)
		if err != nil {
			return nil, err
		}
		part = &box
	}
	text, err := s.engine.ReadScreen(ctx, s.vm)
	if err != nil {
		return nil, err
	}
	v := s.recordSize(image.Pt(text.Width, text.Height))
	all := v.noPlaces()
	for _, line := range text.Lines {
		if part == nil || line.Box.Rectangle().Overlaps(*part) {
			all.add(v.place(line.Text, line.Box))
		}
	}
	return jsonReply(all)
}

func (s screen) waitForText(ctx context.Context, in computerInput) (reply, error) {
	limit, err := seconds("duration", in.Duration, defaultTextWait, maxDuration)
	if err != nil {
		return nil, err
	}
	matches, size, err := s.engine.WaitForText(ctx, s.vm, in.Text, limit)
	if err != nil {
		return nil, err
	}
	v := s.recordSize(size)
	all := v.noPlaces()
	for _, match := range matches {
		all.add(v.place(match.Text, match.Box))
	}
	return jsonReply(all)
}

func (s screen) clickText(ctx context.Context, in computerInput) (reply, error) {
	match, size, err := s.engine.ClickText(ctx, s.vm, ocr.Query{Phrase: in.Text, Partial: in.Partial, Index: in.Index}, guest.Click{})
	if size == (image.Point{}) { // it failed before it read the screen
		return nil, err
	}
	v := viewOf(size, s.width)
	if err != nil {
		return nil, errors.New(v.mapMessage(vocab.Explain(ctx, err)))
	}
	s.pointer = new(match.Box.Center())
	s.parked = true
	return jsonReply(struct {
		Clicked place `json:"clicked"`
	}{v.place(match.Text, match.Box)})
}

// mapMessage puts in the screenshot's pixels each place that a message of package ocr names. Quoted text stays as it is.
func (v view) mapMessage(message string) string {
	quotedOrPlace := regexp.MustCompile(`"(\\.|[^"\\])*"| at \d+,\d+`)
	return quotedOrPlace.ReplaceAllStringFunc(message, func(text string) string {
		var pixel image.Point
		if _, err := fmt.Sscanf(text, " at %d,%d", &pixel.X, &pixel.Y); err != nil {
			return text
		}
		pixel = v.shownPixel(pixel)
		return fmt.Sprintf(" at [%d, %d]", pixel.X, pixel.Y)
	})
}

package mcp

import (
	"context"
	"fmt"
	"image"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/wait"
)

const (
	maxDuration = 100 * time.Second
	// maxZoom is how far a small region is enlarged. More shows nothing new.
	maxZoom = 4
)

// desktop is what is remembered of a VM's screen from one action to the next.
type desktop struct {
	turn    *semaphore.Weighted // held by one action at a time, so that the keys of two do not mix; guards the rest
	seen    image.Point         // the screen's size when the agent last looked; zero before that
	pointer *image.Point        // the pixel of the screen where an action last left the pointer
	parked  bool                // click_text has moved the real pointer aside, and the next click must bring it back
}

func newDesktop() desktop { return desktop{turn: semaphore.NewWeighted(1)} }

// screen is a running VM's screen, for the length of one action.
type screen struct {
	engine *engine.Engine
	vm     string
	width  int
	*desktop
}

// recordSize notes that the agent is being told of a screen of this size.
func (s screen) recordSize(size image.Point) view {
	if size != s.seen && s.seen != (image.Point{}) {
		s.pointer = nil
	}
	s.seen = size
	return viewOf(size, s.width)
}

// captureIfSameSize captures the screen, for an action that takes coordinates. Those for a screen of another size would miss.
func (s screen) captureIfSameSize(ctx context.Context) (image.Image, view, error) {
	picture, err := s.engine.Capture(ctx, s.vm)
	if err != nil {
		return nil, view{}, err
	}
	size := picture.Bounds().Size()
	if size != s.seen && s.seen != (image.Point{}) {
		return nil, view{}, fault.Conflict.Errorf("the screen has changed its size, so nothing was done; take a new screenshot")
	}
	return picture, viewOf(size, s.width), nil
}

func pictureReply(png []byte, caption string) reply {
	return append(textReply(caption), &sdk.ImageContent{Data: png, MIMEType: "image/png"})
}

func (s screen) screenshot(ctx context.Context, _ computerInput) (reply, error) {
	picture, err := s.engine.Capture(ctx, s.vm)
	if err != nil {
		return nil, err
	}
	v := s.recordSize(picture.Bounds().Size())
	png, err := render(picture, picture.Bounds(), v.shown)
	if err != nil {
		return nil, err
	}
	return pictureReply(png, fmt.Sprintf("The screenshot is %dx%d. Give coordinates in its pixels.", v.shown.X, v.shown.Y)), nil
}

func (s screen) zoom(ctx context.Context, in computerInput) (reply, error) {
	picture, v, err := s.captureIfSameSize(ctx)
	if err != nil {
		return nil, err
	}
	part, err := v.screenBox(in.Region)
	if err != nil {
		return nil, err
	}
	size := viewOf(part.Size().Mul(maxZoom), s.width).shown
	png, err := render(picture, part, size)
	if err != nil {
		return nil, err
	}
	const caption = "This is the region at %dx%d. Go on giving coordinates in the pixels of the %dx%d screenshot."
	return pictureReply(png, fmt.Sprintf(caption, size.X, size.Y, v.shown.X, v.shown.Y)), nil
}

func (screen) wait(ctx context.Context, in computerInput) (reply, error) {
	duration, err := seconds("duration", in.Duration, 0, maxDuration)
	if err != nil {
		return nil, err
	}
	return done(wait.Sleep(ctx, duration))
}

// done is the outcome of an action that has nothing to show.
func done(err error) (reply, error) {
	if err != nil {
		return nil, err
	}
	return textReply("Done."), nil
}

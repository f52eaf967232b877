package mcp

import (
	"cmp"
	"context"
	"image"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
)

const defaultScrollAmount = 3

// clicking returns the action that makes a kind of click.
func clicking(kind guest.Click) func(screen, context.Context, computerInput) (reply, error) {
	return func(s screen, ctx context.Context, in computerInput) (reply, error) {
		return s.clickAtCoordinate(ctx, in, kind)
	}
}

func (s screen) clickAtCoordinate(ctx context.Context, in computerInput, click guest.Click) (reply, error) {
	if len(in.Coordinate) > 0 {
		at, err := s.coordinate(ctx, in)
		if err != nil {
			return nil, err
		}
		click.At = &at
	}
	return s.click(ctx, in, click)
}

func (s screen) coordinate(ctx context.Context, in computerInput) (image.Point, error) {
	_, v, err := s.captureIfSameSize(ctx)
	if err != nil {
		return image.Point{}, err
	}
	return v.screenPixel("coordinate", in.Coordinate)
}

func (s screen) click(ctx context.Context, in computerInput, click guest.Click) (reply, error) {
	if strings.TrimSpace(in.Text) != "" {
		click.Modifiers = []string{in.Text}
	}
	if click.At == nil && s.parked && s.pointer != nil {
		if _, _, err := s.captureIfSameSize(ctx); err != nil {
			return nil, err
		}
		click.At = s.pointer
	}
	if err := s.engine.Click(ctx, s.vm, click); err != nil {
		return nil, err
	}
	s.pointer = cmp.Or(click.DragTo, click.At, s.pointer)
	s.parked = false
	return done(nil)
}

func (s screen) move(ctx context.Context, in computerInput) (reply, error) {
	to, err := s.coordinate(ctx, in)
	if err != nil {
		return nil, err
	}
	if err := s.engine.MovePointer(ctx, s.vm, to); err != nil {
		return nil, err
	}
	s.pointer = &to
	s.parked = false
	return done(nil)
}

func (s screen) drag(ctx context.Context, in computerInput) (reply, error) {
	_, v, err := s.captureIfSameSize(ctx)
	if err != nil {
		return nil, err
	}
	to, err := v.screenPixel("coordinate", in.Coordinate)
	if err != nil {
		return nil, err
	}
	click := guest.Click{DragTo: &to}
	if len(in.StartCoordinate) > 0 {
		from, err := v.screenPixel("start_coordinate", in.StartCoordinate)
		if err != nil {
			return nil, err
		}
		click.At = &from
	}
	for _, given := range in.Path {
		via, err := v.screenPixel("path", given)
		if err != nil {
			return nil, err
		}
		click.Via = append(click.Via, via)
	}
	return s.click(ctx, in, click)
}

func (s screen) scroll(ctx context.Context, in computerInput) (reply, error) {
	amount := defaultScrollAmount
	if in.ScrollAmount != nil {
		amount = *in.ScrollAmount
	}
	if amount < 1 || amount > guest.MaxScroll {
		return nil, fault.Invalid.Errorf("`scroll_amount` is from 1 to %d, not %d; `scroll_direction` says which way", guest.MaxScroll, amount)
	}
	var click guest.Click
	switch strings.ToLower(strings.TrimSpace(in.ScrollDirection)) {
	case "up":
		click.Scroll = new(-amount)
	case "down":
		click.Scroll = new(amount)
	case "left":
		click.ScrollX = new(-amount)
	case "right":
		click.ScrollX = new(amount)
	default:
		return nil, fault.Invalid.Errorf("`scroll_direction` is up, down, left or right, not %.20q", in.ScrollDirection)
	}
	return s.clickAtCoordinate(ctx, in, click)
}

// cursorPosition answers from memory, since QEMU cannot be asked.
func (s screen) cursorPosition(ctx context.Context, _ computerInput) (reply, error) {
	_, v, err := s.captureIfSameSize(ctx)
	if err != nil {
		return nil, err
	}
	if s.pointer == nil {
		return nil, fault.Conflict.Errorf("the pointer's position is not known until an action has put it somewhere; use mouse_move")
	}
	at := v.shownPixel(*s.pointer)
	return jsonReply(struct {
		Coordinate [2]int `json:"coordinate"`
	}{[2]int{at.X, at.Y}})
}

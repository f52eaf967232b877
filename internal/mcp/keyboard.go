package mcp

import (
	"context"
	"regexp"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
)

// maxTyped takes two minutes to type.
const maxTyped = 2000

func (s screen) typeText(ctx context.Context, in computerInput) (reply, error) {
	if len(in.Text) > maxTyped {
		return nil, fault.Invalid.Errorf("`text` has %d bytes, and at most %d are typed at once; use write_file, or type it in parts", len(in.Text), maxTyped)
	}
	return done(s.engine.Type(ctx, s.vm, in.Text, guest.KeyInterval))
}

// keysOf reads chords as xdotool does. It also takes spaces around a plus, as in "cmd + c".
func keysOf(text string) guest.Keys {
	if text == " " {
		text = "space"
	}
	text = regexp.MustCompile(`(\w)\s*\+\s*`).ReplaceAllString(text, "$1+")
	return guest.Keys{Chords: strings.Fields(text), DeleteForward: true}
}

func (s screen) key(ctx context.Context, in computerInput) (reply, error) {
	keys := keysOf(in.Text)
	keys.Repeat = in.Repeat
	return done(s.engine.PressKeys(ctx, s.vm, keys))
}

func (s screen) holdKey(ctx context.Context, in computerInput) (reply, error) {
	hold, err := seconds("duration", in.Duration, 0, guest.MaxHold)
	if err != nil {
		return nil, err
	}
	keys := keysOf(in.Text)
	keys.Hold = hold
	return done(s.engine.PressKeys(ctx, s.vm, keys))
}

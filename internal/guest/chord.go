package guest

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// The limits of Keys.
const (
	MaxRepeat = 1000
	MaxHold   = 100 * time.Second
)

// maxModifiers keeps a chord, down and up, within the 16 events that QEMU queues.
const maxModifiers = 4

// The options of Keys, as messages name them.
const (
	repeatField vocab.Field = "repeat"
	holdField   vocab.Field = "hold"
)

// Keys are chords to press in turn.
type Keys struct {
	Chords []string      // such as "cmd-space", "enter" or xdotool's "alt+Tab"
	Repeat *int          // press them all this many times; once if nil
	Hold   time.Duration // keep the one chord down for this long; a short press if 0

	// DeleteForward gives the name delete the meaning that it has in xdotool and on a PC: it erases to the right.
	DeleteForward bool
}

func (k Keys) times() int {
	if k.Repeat == nil {
		return 1
	}
	return *k.Repeat
}

func (k Keys) check() error {
	switch {
	case k.times() < 1 || k.times() > MaxRepeat:
		return fault.Invalid.Errorf("%s must be from 1 to %d, not %d", repeatField, MaxRepeat, k.times())
	case len(k.Chords) == 0 || int64(len(k.Chords)*k.times()) > MaxText:
		return fault.Invalid.Errorf("give from 1 to %d keys, such as enter or cmd-space", MaxText)
	case k.Hold < 0 || k.Hold > MaxHold:
		return fault.Invalid.Errorf("%s must be above zero and at most %s, not %s", holdField, MaxHold, k.Hold)
	case k.Hold > 0 && (len(k.Chords) > 1 || k.times() > 1):
		return fault.Invalid.Errorf("%s keeps one chord down once; give one, such as shift or cmd-tab, and no %s", holdField, repeatField)
	}
	return nil
}

// Pressing is the input that presses the keys.
func Pressing(k Keys) (Input, error) {
	if err := k.check(); err != nil {
		return Input{}, err
	}
	var presses []gesture
	for _, chord := range k.Chords {
		keys, err := parseChord(chord, k.DeleteForward)
		if err != nil {
			return Input{}, err
		}
		presses = append(presses, press(keys, cmp.Or(k.Hold, pressTime), pressTime))
	}
	return Input{gestures: slices.Repeat(presses, k.times()), longPress: k.Hold > 0}, nil
}

// parseChord reads modifiers and a last key, joined by - or +. As in the menus of
// macOS, cmd-Q is cmd-q; a capital means shift only when it stands alone.
func parseChord(chord string, deleteForward bool) ([]string, error) {
	keys, rest := cutModifiers(chord)
	if len(keys) > 0 || utf8.RuneCountInString(rest) > 1 {
		rest = strings.ToLower(rest)
	}
	if deleteForward && rest == "delete" {
		rest = "forward-delete"
	}
	last := keysNamed(rest)
	if last == nil {
		return nil, fault.Invalid.Errorf("%.40q is not a key; write chords like enter, f5, cmd-space or ctrl-shift-a, and see the help of %s", chord, vocab.Key)
	}
	keys = appendNew(keys, last...)
	if len(keys) > maxModifiers+1 {
		return nil, fault.Invalid.Errorf("%.60q has too many keys; a chord is up to %d modifiers and a key", chord, maxModifiers)
	}
	return keys, nil
}

// cutModifiers returns the keys of the modifiers before a chord's last key, and the name of that key.
func cutModifiers(chord string) (keys []string, rest string) {
	rest = strings.TrimSpace(chord)
	for {
		end := strings.IndexAny(rest, "-+")
		if end <= 0 {
			return keys, rest
		}
		modifier := modifierKey(strings.ToLower(strings.TrimSpace(rest[:end])))
		if modifier == "" {
			return keys, rest
		}
		keys = appendNew(keys, modifier)
		rest = strings.TrimSpace(rest[end+1:])
	}
}

// parseModifiers reads names such as "cmd" and "ctrl+shift".
func parseModifiers(names []string) ([]string, error) {
	var held []string
	for _, name := range names {
		keys, rest := cutModifiers(name)
		last := modifierKey(strings.ToLower(rest))
		if last == "" {
			return nil, fault.Invalid.Errorf("%.40q is not a modifier; use cmd, ctrl, alt or shift", name)
		}
		held = appendNew(held, append(keys, last)...)
	}
	if len(held) > maxModifiers {
		return nil, fault.Invalid.Errorf("cannot hold more than %d modifiers", maxModifiers)
	}
	return held, nil
}

func appendNew(keys []string, more ...string) []string {
	for _, key := range more {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

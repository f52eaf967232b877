package guest

import (
	"strings"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
)

// MaxText is the most that is typed at once: about an hour at the default pace.
const MaxText = 64 * size.KiB

const (
	maxKeyInterval = 10 * time.Second
	shiftKey       = "shift"
)

// The keys of a US keyboard that make characters: alone, with shift, and as QEMU names them.
const (
	plainCharacters   = "abcdefghijklmnopqrstuvwxyz1234567890`-=[]\\;',./ \t\n"
	shiftedCharacters = `ABCDEFGHIJKLMNOPQRSTUVWXYZ!@#$%^&*()~_+{}|:"<>?`
	characterKeys     = "a b c d e f g h i j k l m n o p q r s t u v w x y z 1 2 3 4 5 6 7 8 9 0 " +
		"grave_accent minus equal bracket_left bracket_right backslash semicolon apostrophe comma dot slash spc tab ret"
)

// keysFor returns the keys that together make a character, or nil.
func keysFor(character rune) []string {
	if i := strings.IndexRune(plainCharacters, character); i >= 0 {
		return []string{strings.Fields(characterKeys)[i]}
	}
	if i := strings.IndexRune(shiftedCharacters, character); i >= 0 {
		return []string{shiftKey, strings.Fields(characterKeys)[i]}
	}
	return nil
}

// press holds keys down in order, and lets them go in reverse.
func press(keys []string, hold, after time.Duration) gesture {
	down := step{pause: hold}
	up := step{pause: after}
	for i, key := range keys {
		down.events = append(down.events, qemu.KeyEvent(key, true))
		up.events = append(up.events, qemu.KeyEvent(keys[len(keys)-1-i], false))
	}
	return gesture{down, up}
}

// Typing is the input that types text on a US keyboard, a character every interval.
func Typing(text string, interval time.Duration) (Input, error) {
	if int64(len(text)) > MaxText {
		return Input{}, fault.Invalid.Errorf("the text is over %s; copy it into the guest as a file", size.Format(MaxText))
	}
	if interval <= 0 || interval > maxKeyInterval {
		return Input{}, fault.Invalid.Errorf("the time between keys must be above 0 and at most %s, such as %s", maxKeyInterval, KeyInterval)
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) // any line ending is one Enter
	hold := min(interval, KeyInterval) / 2                             // a key that is held for long repeats
	var in Input
	for _, character := range text {
		keys := keysFor(character)
		if keys == nil {
			// The text may be a password, so only the place is named.
			return Input{}, fault.Invalid.Errorf("character %d of the text is not on a US keyboard, so nothing was typed; paste it with pbcopy and cmd-v", len(in.gestures)+1)
		}
		in.gestures = append(in.gestures, press(keys, hold, interval-hold))
	}
	return in, nil
}

// ToggleCapsLock is the input that presses Caps Lock. It holds the key for long, since macOS ignores a short press.
func ToggleCapsLock() Input {
	const hold = 200 * time.Millisecond
	return Input{gestures: []gesture{press([]string{"caps_lock"}, hold, pressTime)}}
}

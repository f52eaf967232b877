package guest

import (
	"regexp"
	"strings"
	"sync"
)

// modifierKey returns QEMU's name for a modifier, or "".
func modifierKey(name string) string {
	switch withoutSeparators(name) {
	case "cmd", "command", "meta", "metal", "super", "superl", "win":
		return "meta_l"
	case "metar", "superr":
		return "meta_r"
	case "alt", "altl", "opt", "option":
		return "alt"
	case "altr":
		return "alt_r"
	case "ctrl", "control", "controll": //nolint:misspell // Control_L
		return "ctrl"
	case "controlr":
		return "ctrl_r"
	case shiftKey, "shiftl":
		return shiftKey
	case "shiftr":
		return "shift_r"
	}
	return ""
}

// withoutSeparators makes page-up, page_up and pageup one name.
func withoutSeparators(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(name)
}

var functionKey = regexp.MustCompile(`^f([1-9]|1[0-2])$`)

// keysNamed returns the keys for a character, or for a key's name in lower case. It returns nil for any other name.
func keysNamed(name string) []string {
	if len(name) == 1 {
		return keysFor(rune(name[0]))
	}
	if functionKey.MatchString(name) {
		return []string{name}
	}
	if key := modifierKey(name); key != "" {
		return []string{key}
	}
	name = withoutSeparators(name)
	if character, ok := characterNames()[name]; ok {
		return keysFor(character)
	}
	if key, ok := keyNames()[name]; ok {
		return []string{key}
	}
	return nil
}

// keyNames maps our names, and those of xdotool and of browsers, to QEMU's.
var keyNames = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"enter": "ret", "return": "ret", "esc": "esc", "escape": "esc", "capslock": "caps_lock",
		// On a Mac, delete is the key that erases to the left.
		"backspace": "backspace", "delete": "backspace", "forwarddelete": "delete", "del": "delete", "kpdelete": "delete",
		"up": "up", "down": "down", "left": "left", "right": "right",
		"arrowup": "up", "arrowdown": "down", "arrowleft": "left", "arrowright": "right",
		"home": "home", "end": "end", "pageup": "pgup", "prior": "pgup", "pagedown": "pgdn", "next": "pgdn",
		"insert": "insert", "menu": "compose", "print": "print", "scrolllock": "scroll_lock", "pause": "pause", "numlock": "num_lock",
		"kpenter": "kp_enter", "kpadd": "kp_add", "kpsubtract": "kp_subtract", "kpmultiply": "kp_multiply",
		"kpdivide": "kp_divide", "kpdecimal": "kp_decimal",
		"kp0": "kp_0", "kp1": "kp_1", "kp2": "kp_2", "kp3": "kp_3", "kp4": "kp_4",
		"kp5": "kp_5", "kp6": "kp_6", "kp7": "kp_7", "kp8": "kp_8", "kp9": "kp_9",
	}
})

// characterNames are X11's names for the characters that are neither letters nor digits.
var characterNames = sync.OnceValue(func() map[string]rune {
	return map[string]rune{
		"space": ' ', "tab": '\t', "exclam": '!', "quotedbl": '"', "numbersign": '#', "dollar": '$', "percent": '%',
		"ampersand": '&', "apostrophe": '\'', "parenleft": '(', "parenright": ')', "asterisk": '*', "plus": '+',
		"comma": ',', "minus": '-', "period": '.', "slash": '/', "colon": ':', "semicolon": ';', "less": '<',
		"equal": '=', "greater": '>', "question": '?', "at": '@', "bracketleft": '[', "backslash": '\\',
		"bracketright": ']', "asciicircum": '^', "underscore": '_', "grave": '`', "braceleft": '{', "bar": '|',
		"braceright": '}', "asciitilde": '~',
	}
})

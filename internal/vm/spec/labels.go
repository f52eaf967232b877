package spec

import (
	"maps"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
)

// The limits of labels.
const (
	maxLabels     = 256
	maxLabelValue = 4096 // bytes
)

var labelKeyPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._/-]{0,252}$`)
})

// LabelSet is a VM's labels, by key. In a Change, an empty value removes its label.
type LabelSet map[string]string

func labelSet() valueType[LabelSet] {
	return valueType[LabelSet]{form: Map, parse: parseLabels, format: func(labels LabelSet) []string { return joinPairs(labels) }}
}

func parseLabels(texts []string) (LabelSet, error) {
	labels := LabelSet{}
	for _, text := range texts {
		key, value, hasValue := strings.Cut(text, "=")
		key = strings.TrimSpace(key)
		switch {
		case !hasValue:
			return nil, fault.Invalid.Errorf("%.80q has no value; write KEY=VALUE, or KEY= to remove a label", text)
		case !labelKeyPattern().MatchString(key):
			return nil, fault.Invalid.Errorf("%.80q is not a valid key; use up to 253 letters, digits, dots, dashes, slashes and underscores, the first a letter or digit", key)
		case len(value) > maxLabelValue:
			return nil, fault.Invalid.Errorf("the value of %q has %d bytes, and the limit is %d", key, len(value), maxLabelValue)
		case !utf8.ValidString(value):
			return nil, fault.Invalid.Errorf("the value of %q is not UTF-8 text", key)
		}
		labels[key] = value
	}
	return labels, nil
}

// mergeLabels returns a new set, with the given labels over the old ones.
func mergeLabels(old, given LabelSet) LabelSet {
	merged := LabelSet{}
	maps.Copy(merged, old)
	maps.Copy(merged, given)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	return merged
}

func checkLabels(labels LabelSet) error {
	if len(labels) > maxLabels {
		return fault.Invalid.Errorf("a VM has at most %d labels", maxLabels)
	}
	return nil
}

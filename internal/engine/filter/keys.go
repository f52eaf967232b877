package filter

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
)

// byPattern takes a regular expression, which may match any part of a name.
func byPattern[T any](name func(T) string) key[T] {
	return key[T]{compile: func(value string) (test[T], error) {
		pattern, err := regexp.Compile(value)
		if err != nil {
			return nil, fault.Invalid.Errorf("the value is a regular expression, such as ^ci-: %w", err)
		}
		if pattern.MatchString("") { // as ^$PREFIX does if the variable is unset
			return nil, fault.Invalid.Errorf("the pattern matches even an empty name; give one that needs some text, such as ^ci-")
		}
		return func(item T) bool { return pattern.MatchString(name(item)) }, nil
	}}
}

// byGlob takes a shell pattern, which must match a whole reference, with or without its tag.
func byGlob[T any](reference func(T) string) key[T] {
	return key[T]{compile: func(value string) (test[T], error) {
		if _, err := path.Match(value, ""); err != nil {
			return nil, fault.Invalid.Errorf("the value is a pattern, such as xcode:1*: %w", err)
		}
		matches := func(text string) bool {
			matched, _ := path.Match(value, text) // the pattern has been checked
			return matched
		}
		return func(item T) bool {
			repository, _ := SplitTag(reference(item))
			return matches(reference(item)) || matches(repository)
		}, nil
	}}
}

// SplitTag divides an image's name into its repository and its tag. A URL and a name with a digest have no tag.
func SplitTag(name string) (repository, tag string) {
	colon := strings.LastIndexByte(name, ':')
	if colon <= strings.LastIndexByte(name, '/') || strings.Contains(name, "@") || strings.Contains(name, "://") {
		return name, ""
	}
	return name[:colon], name[colon+1:]
}

// dockerStates are Docker's names for a state of ours.
var dockerStates = map[string]string{"exited": "stopped"}

// byWord takes one of a few words.
func byWord[T any](words []string, word func(T) string) key[T] {
	return key[T]{values: words, compile: func(value string) (test[T], error) {
		value = strings.ToLower(value)
		if ours, isDockers := dockerStates[value]; isDockers {
			value = ours
		}
		if !slices.Contains(words, value) {
			return nil, fault.Invalid.Errorf("the value must be one of %s", strings.Join(words, ", "))
		}
		return func(item T) bool { return word(item) == value }, nil
	}}
}

// byID takes the start of an id or a digest.
func byID[T any](id func(T) string) key[T] {
	return key[T]{compile: func(value string) (test[T], error) {
		return func(item T) bool { return idBegins(id(item), value) }, nil
	}}
}

func idBegins(id, start string) bool {
	const algorithm = "sha256:"
	start = strings.TrimPrefix(strings.ToLower(start), algorithm)
	return start != "" && strings.HasPrefix(strings.TrimPrefix(id, algorithm), start)
}

// byImage takes an image's name, its repository for every tag, or the start of its digest.
func byImage[T any](image func(T) (name, digest string)) key[T] {
	const shortestDigest = 6 // as wherever an image is named; anything shorter is more likely a name
	return key[T]{compile: func(value string) (test[T], error) {
		return func(item T) bool {
			name, digest := image(item)
			repository, _ := SplitTag(name)
			return value == name || value == repository || len(value) >= shortestDigest && idBegins(digest, value)
		}, nil
	}}
}

// byLabel takes KEY or KEY=VALUE. It matches the items that have that label, or with wanted false those that lack it.
func byLabel[T any](wanted bool, labels func(T) map[string]string) key[T] {
	return key[T]{each: true, compile: func(value string) (test[T], error) {
		name, text, hasText := strings.Cut(value, "=")
		name = strings.TrimSpace(name)
		if name == "" {
			return nil, fault.Invalid.Errorf("the label has no key")
		}
		if hasText && strings.TrimSpace(text) == "" { // as in team=$TEAM if the variable is unset
			return nil, fault.Invalid.Errorf("the label has no value after its =; give one, or write only the key")
		}
		return func(item T) bool {
			got, has := labels(item)[name]
			return wanted == (has && (!hasText || strings.TrimSpace(got) == strings.TrimSpace(text)))
		}, nil
	}}
}

// byAge takes a time, or how long ago that was. An item matches if it was made before then.
func byAge[T any](created func(T) time.Time) key[T] {
	return key[T]{compile: func(value string) (test[T], error) {
		limit, err := parseTime(value)
		return func(item T) bool { return created(item).Before(limit) }, err
	}}
}

func parseTime(text string) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fault.Invalid.Errorf("the value must be an age such as 24h, or a time such as 2026-01-31 or 2026-01-31T12:00:00")
}

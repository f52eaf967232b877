// Package filter picks among VMs, images, snapshots, jobs and events by conditions such as state=running.
//
// The conditions combine as Docker's do. Of those with one key, any may hold. Every key must hold, and so must every label.
package filter

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// Field is the option that gives the conditions.
const Field vocab.Field = "filter"

// The limits of a filter.
const (
	maxConditions = 100
	maxCondition  = 8 << 10 // bytes; the longest label fits
)

// test is one condition, ready to be applied.
type test[T any] func(T) bool

// key is what a condition can ask about an item.
type key[T any] struct {
	compile func(value string) (test[T], error)
	values  []string // all that it takes, if they are few
	each    bool     // each of its conditions must hold, not just one
}

// Keys are the conditions that one kind of item takes.
type Keys[T any] struct {
	items  string // what they are called in a message
	byName map[string]key[T]
}

// dockerKeys are Docker's names for our keys.
var dockerKeys = map[string]string{"status": "state", "ancestor": "image"}

// Names lists the keys in order.
func (k Keys[T]) Names() []string { return slices.Sorted(maps.Keys(k.byName)) }

// Values lists what a key takes, or nothing if that is any text.
func (k Keys[T]) Values(name string) []string { return k.byName[canonicalKey(name)].values }

func canonicalKey(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if ours, isDockers := dockerKeys[name]; isDockers {
		return ours
	}
	return name
}

// Filter is a set of conditions. The zero value matches everything.
type Filter[T any] struct {
	groups [][]test[T] // one test of each group must hold
}

// Parse reads conditions, each KEY=VALUE.
func (k Keys[T]) Parse(conditions []string) (Filter[T], error) {
	if len(conditions) > maxConditions {
		return Filter[T]{}, fault.Invalid.Errorf("%s is given %d times, and the limit is %d", Field, len(conditions), maxConditions)
	}
	var f Filter[T]
	alternatives := map[string][]test[T]{}
	for _, condition := range conditions {
		name, holds, err := k.compile(condition)
		switch {
		case err != nil:
			return Filter[T]{}, fault.Invalid.Errorf("%s %.80q: %w", Field, condition, err)
		case k.byName[name].each:
			f.groups = append(f.groups, []test[T]{holds})
		default:
			alternatives[name] = append(alternatives[name], holds)
		}
	}
	f.groups = slices.AppendSeq(f.groups, maps.Values(alternatives))
	return f, nil
}

// ParseForRemoval is Parse that also refuses a name that looks like a shell pattern.
// As a regular expression, ci-* matches every name that contains ci.
func (k Keys[T]) ParseForRemoval(conditions []string) (Filter[T], error) {
	f, err := k.Parse(conditions)
	if err != nil {
		return Filter[T]{}, err
	}
	starAfterLiteral := regexp.MustCompile(`(^|[^\\])[\w-]\*`)
	for _, condition := range conditions {
		name, value, _ := strings.Cut(condition, "=")
		if canonicalKey(name) != "name" || !starAfterLiteral.MatchString(value) {
			continue
		}
		start, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(value), "^"), "*")
		const advice = "%s %.80q: the value is a regular expression, in which * repeats the character before it; for names that begin so, write name=^%.80s"
		return Filter[T]{}, fault.Invalid.Errorf(advice, Field, condition, start)
	}
	return f, nil
}

func (k Keys[T]) compile(condition string) (name string, holds test[T], err error) {
	name, value, _ := strings.Cut(condition, "=")
	name = canonicalKey(name)
	value = strings.TrimSpace(value)
	key, known := k.byName[name]
	switch {
	case len(condition) > maxCondition:
		return "", nil, fault.Invalid.Errorf("it has %d bytes, and the limit is %d", len(condition), maxCondition)
	case !known:
		return "", nil, fault.Invalid.Errorf("write KEY=VALUE; the keys for %s are %s", k.items, strings.Join(k.Names(), ", "))
	case value == "": // a script's unset variable must not match everything
		return "", nil, fault.Invalid.Errorf("it has no value; write %s=VALUE", name)
	}
	holds, err = key.compile(value)
	return name, holds, err
}

// Matches reports whether an item meets the conditions.
func (f Filter[T]) Matches(item T) bool {
	for _, group := range f.groups {
		if !slices.ContainsFunc(group, func(holds test[T]) bool { return holds(item) }) {
			return false
		}
	}
	return true
}

// Select returns the items that match, in their order. The result is never nil.
func (f Filter[T]) Select(items []T) []T {
	selected := []T{}
	for _, item := range items {
		if f.Matches(item) {
			selected = append(selected, item)
		}
	}
	return selected
}

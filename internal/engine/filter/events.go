package filter

import (
	"slices"

	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/job/joblist"
)

// Events returns the keys of an event. Most are about its VM, image or job as that is after the change.
func Events() Keys[watch.Event] {
	states := slices.Concat(words(vmStates), words(joblist.States()))
	slices.Sort(states)
	labels := func(e watch.Event) map[string]string { return e.Subject().Labels }
	return Keys[watch.Event]{items: "events", byName: map[string]key[watch.Event]{
		"type":   byWord(watch.Kinds(), watch.Event.Kind),
		"event":  byWord(watch.Actions(), watch.Event.Action),
		"name":   byPattern(func(e watch.Event) string { return e.Subject().Name }),
		"id":     byID(func(e watch.Event) string { return e.Subject().ID }),
		"state":  byWord(slices.Compact(states), func(e watch.Event) string { return e.Subject().State }),
		"image":  byImage(func(e watch.Event) (string, string) { return e.Subject().Image, e.Subject().ImageDigest }),
		"label":  byLabel(true, labels),
		"label!": byLabel(false, labels),
	}}
}

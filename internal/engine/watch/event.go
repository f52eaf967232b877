package watch

import (
	"reflect"
	"strings"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/spec"
)

// Inventory is the host at one moment. It is never changed.
type Inventory struct {
	VMs    []spec.Status       `json:"vms" jsonschema:"every VM, in order of name"`
	Images []image.View        `json:"images" jsonschema:"every image, in order of name"`
	Jobs   []joblist.Job       `json:"jobs" jsonschema:"the waiting, running and recent jobs, oldest first"`
	Limits *capacity.Occupancy `json:"limits,omitempty" jsonschema:"the host's limits, their use and the queue, if it has any limit"`
}

// Event is the first inventory, or one change since.
type Event struct {
	Type      string              `json:"type" jsonschema:"inventory first; then vm., image. or job. and created, changed or removed; or limits.changed"`
	Time      time.Time           `json:"time" jsonschema:"when the change was seen, which is a moment after it happened"`
	Inventory *Inventory          `json:"inventory,omitempty" jsonschema:"all that there is, in the first event"`
	VM        *spec.Status        `json:"vm,omitempty" jsonschema:"the VM as it is now, or as it last was"`
	Image     *image.View         `json:"image,omitempty" jsonschema:"the image as it is now, or as it last was"`
	Job       *joblist.Job        `json:"job,omitempty" jsonschema:"the job as it is now, or as it last was"`
	Limits    *capacity.Occupancy `json:"limits,omitempty" jsonschema:"the limits, with their use and the queue; left out once the host has none"`
}

// The second half of an event's type.
const (
	created = "created"
	changed = "changed"
	removed = "removed"
)

// Kinds lists what a change can be about.
func Kinds() []string { return []string{"vm", "image", "job", "limits"} }

// Actions lists what can happen to it.
func Actions() []string { return []string{created, changed, removed} }

// Kind is one of Kinds, or "inventory".
func (e Event) Kind() string {
	kind, _, _ := strings.Cut(e.Type, ".")
	return kind
}

// Action is one of Actions, or empty for the inventory.
func (e Event) Action() string {
	_, action, _ := strings.Cut(e.Type, ".")
	return action
}

// Subject is what a VM, an image and a job have in common. A job's name is its VM's.
type Subject struct {
	ID, Name, State    string
	Image, ImageDigest string
	Labels             map[string]string
}

// Subject describes the event's VM, image or job. It is zero for any other event.
func (e Event) Subject() Subject {
	switch {
	case e.VM != nil:
		return Subject{ID: e.VM.VMID, Name: e.VM.Name, State: string(e.VM.State), Image: e.VM.Image, ImageDigest: e.VM.ImageDigest, Labels: e.VM.Labels}
	case e.Image != nil:
		id := e.Image.ID.String()
		return Subject{ID: id, Name: e.Image.Name, Image: e.Image.Name, ImageDigest: id, Labels: e.Image.Labels()}
	case e.Job != nil:
		return Subject{ID: e.Job.ID, Name: e.Job.VM, State: string(e.Job.State), Image: e.Job.Source}
	}
	return Subject{}
}

// changes lists the events that lead from one inventory to the next.
func changes(before, after *Inventory) (events []Event) {
	// A VM that was removed and made again under the same name is a new VM, so the key holds its vmid.
	compare(before.VMs, after.VMs, func(v *spec.Status) string { return v.Name + "/" + v.VMID }, func(action string, v *spec.Status) {
		events = append(events, Event{Type: "vm." + action, VM: v})
	})
	compare(before.Images, after.Images, func(v *image.View) string { return v.Name }, func(action string, v *image.View) {
		events = append(events, Event{Type: "image." + action, Image: v})
	})
	compare(before.Jobs, after.Jobs, func(j *joblist.Job) string { return j.ID }, func(action string, j *joblist.Job) {
		events = append(events, Event{Type: "job." + action, Job: j})
	})
	if !reflect.DeepEqual(before.Limits, after.Limits) {
		events = append(events, Event{Type: "limits." + changed, Limits: after.Limits})
	}
	return events
}

// compare calls found for each item that was removed, and then for each that was created or changed.
func compare[T any](before, after []T, key func(*T) string, found func(action string, item *T)) {
	index := func(items []T) map[string]*T {
		byKey := make(map[string]*T, len(items))
		for i := range items {
			byKey[key(&items[i])] = &items[i]
		}
		return byKey
	}
	beforeByKey := index(before)
	afterByKey := index(after)
	for i := range before {
		if afterByKey[key(&before[i])] == nil {
			found(removed, &before[i])
		}
	}
	for i := range after {
		old := beforeByKey[key(&after[i])]
		switch {
		case old == nil:
			found(created, &after[i])
		case !reflect.DeepEqual(old, &after[i]):
			found(changed, &after[i])
		}
	}
}

// inventoryOf gathers the subjects of events.
func inventoryOf(events []Event) *Inventory {
	inventory := &Inventory{VMs: []spec.Status{}, Images: []image.View{}, Jobs: []joblist.Job{}}
	for _, e := range events {
		switch {
		case e.VM != nil:
			inventory.VMs = append(inventory.VMs, *e.VM)
		case e.Image != nil:
			inventory.Images = append(inventory.Images, *e.Image)
		case e.Job != nil:
			inventory.Jobs = append(inventory.Jobs, *e.Job)
		default:
			inventory.Limits = e.Limits
		}
	}
	return inventory
}

package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/spec"
)

// changeEvent is the data of one server-sent event.
type changeEvent struct {
	Type      string              `json:"type" jsonschema:"inventory first; then vm., image. or job. and created, changed or removed; or limits.changed"`
	Inventory *inventory          `json:"inventory,omitempty"`
	VM        *spec.Status        `json:"vm,omitempty" jsonschema:"as it is now, or as it last was"`
	Image     *image.View         `json:"image,omitempty" jsonschema:"as it is now, or as it last was"`
	Job       *joblist.Job        `json:"job,omitempty" jsonschema:"as it is now, or as it last was"`
	Limits    *capacity.Occupancy `json:"limits,omitempty" jsonschema:"with their use and the queue; left out once the host has none"`
}

// followEvents sends how each scan differs from the last one that this client was sent.
// A slow client therefore skips states, and nothing queues up for it.
func (s *Server) followEvents(c *call, _ none) error {
	var sent *inventory
	heartbeat := time.Tick(heartbeatInterval)
	next := s.watcher.nextScan()
	s.watcher.scanSoon()
	for {
		select {
		case <-c.ctx.Done():
			return nil
		case <-heartbeat:
			if _, err := c.Write([]byte(":\n\n")); err != nil {
				return err
			}
		case <-next.done:
			if next.err != nil {
				return next.err
			}
			if err := writeEvents(c, changes(sent, &next.inventory)); err != nil {
				return err
			}
			sent = &next.inventory
			next = s.watcher.nextScan()
		}
	}
}

func writeEvents(c *call, events []changeEvent) error {
	if len(events) == 0 {
		return nil
	}
	var text bytes.Buffer
	for _, e := range events {
		data, err := json.Marshal(e)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "event: %s\ndata: %s\n\n", e.Type, data)
	}
	_, err := c.Write(text.Bytes())
	return err
}

func changes(before, after *inventory) (events []changeEvent) {
	if before == nil {
		return []changeEvent{{Type: "inventory", Inventory: after}}
	}
	// A VM that was removed and made again under the same name is a new VM, so the key holds its vmid.
	compare(before.VMs, after.VMs, func(v *spec.Status) string { return v.Name + "/" + v.VMID }, func(change string, v *spec.Status) {
		events = append(events, changeEvent{Type: "vm." + change, VM: v})
	})
	compare(before.Images, after.Images, func(v *image.View) string { return v.Name }, func(change string, v *image.View) {
		events = append(events, changeEvent{Type: "image." + change, Image: v})
	})
	compare(before.Jobs, after.Jobs, func(j *joblist.Job) string { return j.ID }, func(change string, j *joblist.Job) {
		events = append(events, changeEvent{Type: "job." + change, Job: j})
	})
	if !reflect.DeepEqual(before.Limits, after.Limits) {
		events = append(events, changeEvent{Type: "limits.changed", Limits: after.Limits})
	}
	return events
}

// compare calls found for each item that was removed, and then for each that was created or changed.
func compare[T any](before, after []T, key func(*T) string, found func(change string, item *T)) {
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
			found("removed", &before[i])
		}
	}
	for i := range after {
		old := beforeByKey[key(&after[i])]
		switch {
		case old == nil:
			found("created", &after[i])
		case !reflect.DeepEqual(old, &after[i]):
			found("changed", &after[i])
		}
	}
}

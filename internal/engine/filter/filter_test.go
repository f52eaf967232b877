package filter

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
)

// wantSelected checks the names that each line of conditions, separated by semicolons, selects.
func wantSelected[T any](t *testing.T, keys Keys[T], items []T, name func(T) string, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		f, err := keys.Parse(strings.Split(line, ";"))
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		var names []string
		for _, item := range f.Select(items) {
			names = append(names, name(item))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s selects %q, want %q", line, got, want)
		}
	}
}

func TestConditionsCombineAsDockersDo(t *testing.T) {
	now := time.Now()
	vms := []spec.Status{
		{Name: "ci-1", VMID: "aa11", State: spec.Running, Image: "xcode:16", ImageDigest: "sha256:abcdef12", Created: now, Labels: spec.LabelSet{"team": "ios", "ci": "a=b, c"}},
		{Name: "ci-2", VMID: "aa22", State: spec.Stopped, Image: "xcode:15", Created: now.Add(-48 * time.Hour), Labels: spec.LabelSet{"team": "web"}},
		{Name: "my-ci-mac", VMID: "bb33", State: spec.Suspended, Image: "localhost:5000/xcode:16", Created: now},
	}
	wantSelected(t, VMs(), vms, func(vm spec.Status) string { return vm.Name }, map[string]string{
		"name=ci":                            "ci-1 ci-2 my-ci-mac",
		"name=^ci-":                          "ci-1 ci-2",
		"name=1$;name=mac":                   "ci-1 my-ci-mac",
		"state=running;status=exited":        "ci-1 ci-2",
		" State = Running ":                  "ci-1",
		"state=stopped;name=1":               "",
		"image=xcode":                        "ci-1 ci-2",
		"ancestor=xcode:16":                  "ci-1",
		"image=xcode:1":                      "",
		"image=localhost:5000/xcode":         "my-ci-mac",
		"image=localhost":                    "",
		"image=sha256:abcdef":                "ci-1",
		"image=abc":                          "",
		"image=sha256:":                      "",
		"label=team":                         "ci-1 ci-2",
		"label=team=ios":                     "ci-1",
		"label=ci=a=b, c":                    "ci-1",
		"label=team;label=ci":                "ci-1",
		"label=team=ios;label=team=web":      "",
		"label!=ci":                          "ci-2 my-ci-mac",
		"label!=team=ios;label!=team=web":    "my-ci-mac",
		"id=AA":                              "ci-1 ci-2",
		"until=24h":                          "ci-2",
		"until=2001-01-01":                   "",
		"until=2999-01-01T00:00:00Z;id=bb33": "my-ci-mac",
	})
}

func TestEachKindOfItemHasItsKeys(t *testing.T) {
	images := []image.View{
		{Name: "xcode:16", ID: "sha256:abcdef12", Config: &image.Config{Labels: map[string]string{"os": "15"}}},
		{Name: "ghcr.io/me/xcode:15", ID: "sha256:12abcdef"},
	}
	wantSelected(t, Images(), images, func(img image.View) string { return img.Name }, map[string]string{
		"name=xcode": "xcode:16 ghcr.io/me/xcode:15", "reference=xcode": "xcode:16", "reference=*/*/x*:1?": "ghcr.io/me/xcode:15",
		"label=os=15": "xcode:16", "id=12a": "ghcr.io/me/xcode:15", "image=abcdef": "xcode:16",
	})
	snapshots := []disk.SnapshotInfo{{Tag: "clean"}, {Tag: "later", Created: time.Now()}}
	wantSelected(t, Snapshots(), snapshots, func(s disk.SnapshotInfo) string { return s.Tag }, map[string]string{"name=^l": "later", "until=1h": "clean"})
	jobs := []joblist.Job{
		{ID: "1", VM: "a", State: joblist.Failed, Description: joblist.Description{Source: "xcode:16"}},
		{ID: "2", VM: "b", State: joblist.Running},
	}
	wantSelected(t, Jobs(), jobs, func(job joblist.Job) string { return job.ID }, map[string]string{"state=failed": "1", "name=b": "2", "image=xcode": "1"})
	events := []watch.Event{
		{Type: "vm.changed", VM: &spec.Status{Name: "a", State: spec.Running, Image: "xcode:16"}},
		{Type: "image.removed", Image: &images[0]},
		{Type: "job.created", Job: &jobs[1]},
		{Type: "limits.changed"},
	}
	wantSelected(t, Events(), events, func(e watch.Event) string { return e.Type }, map[string]string{
		"type=vm;type=limits": "vm.changed limits.changed", "event=changed;name=a": "vm.changed", "state=running": "vm.changed job.created",
		"image=xcode": "vm.changed image.removed", "label=os": "image.removed",
	})
}

func TestABadConditionIsRefused(t *testing.T) {
	for condition, words := range map[string]string{
		"":              "the keys for VMs are id, image, label",
		"running":       "write KEY=VALUE",
		"colour=red":    "the keys for VMs are",
		"name":          "has no value",
		"name=\t":       "has no value",
		"label==x":      "has no key",
		"label=team=":   "no value after",
		"label!=team= ": "no value after", //nolint:gocritic // people type such spaces
		"name=^":        "even an empty name",
		"name=ci|":      "even an empty name",
		"name=*ci":      "regular expression",
		"state=up":      "one of running, stopped",
		"until=-1h":     "an age such as 24h",
		"until=tuesday": "an age such as 24h",

		"name=" + strings.Repeat("a", maxCondition): "the limit is",
	} {
		if _, err := VMs().Parse([]string{condition}); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), words) {
			t.Errorf("%.20q gave %v, want %q", condition, err, words)
		}
	}
	if _, err := VMs().Parse(slices.Repeat([]string{"name=a"}, maxConditions+1)); fault.KindOf(err) != fault.Invalid {
		t.Errorf("too many conditions gave %v", err)
	}
}

func TestARemovalRefusesAShellPattern(t *testing.T) {
	for condition, advice := range map[string]string{"name=ci-*": "name=^ci-", " Name = ^ci-*": "name=^ci-", "name=ci*": "name=^ci"} { //nolint:gocritic // people type such spaces
		if _, err := VMs().ParseForRemoval([]string{condition}); fault.KindOf(err) != fault.Invalid || !strings.HasSuffix(err.Error(), advice) {
			t.Errorf("%q gave %v, want %q", condition, err, advice)
		}
	}
	if _, err := VMs().ParseForRemoval([]string{"name=^ci-.*", `name=^ci-\d*$`, "label=glob=a-*"}); err != nil {
		t.Error(err)
	}
}

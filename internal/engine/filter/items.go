package filter

import (
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
)

var vmStates = []spec.State{spec.Running, spec.Stopped, spec.Paused, spec.Suspended, spec.Broken}

func words[T ~string](values []T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

// VMs returns the keys of a VM.
func VMs() Keys[spec.Status] {
	labels := func(vm spec.Status) map[string]string { return vm.Labels }
	return Keys[spec.Status]{items: "VMs", byName: map[string]key[spec.Status]{
		"name":   byPattern(func(vm spec.Status) string { return vm.Name }),
		"id":     byID(func(vm spec.Status) string { return vm.VMID }),
		"state":  byWord(words(vmStates), func(vm spec.Status) string { return string(vm.State) }),
		"image":  byImage(func(vm spec.Status) (string, string) { return vm.Image, vm.ImageDigest }),
		"label":  byLabel(true, labels),
		"label!": byLabel(false, labels),
		"until":  byAge(func(vm spec.Status) time.Time { return vm.Created }),
	}}
}

// Images returns the keys of an image.
func Images() Keys[image.View] {
	name := func(img image.View) string { return img.Name }
	return Keys[image.View]{items: "images", byName: map[string]key[image.View]{
		"name":      byPattern(name),
		"reference": byGlob(name),
		"id":        byID(func(img image.View) string { return img.ID.String() }),
		"image":     byImage(func(img image.View) (string, string) { return img.Name, img.ID.String() }),
		"label":     byLabel(true, image.View.Labels),
		"label!":    byLabel(false, image.View.Labels),
		"until":     byAge(func(img image.View) time.Time { return img.CreatedAt }),
	}}
}

// Snapshots returns the keys of a snapshot, whose name is its tag.
func Snapshots() Keys[disk.SnapshotInfo] {
	return Keys[disk.SnapshotInfo]{items: "snapshots", byName: map[string]key[disk.SnapshotInfo]{
		"name":  byPattern(func(s disk.SnapshotInfo) string { return s.Tag }),
		"until": byAge(func(s disk.SnapshotInfo) time.Time { return s.Created }),
	}}
}

// Jobs returns the keys of a job, whose name is its VM's.
func Jobs() Keys[joblist.Job] {
	return Keys[joblist.Job]{items: "jobs", byName: map[string]key[joblist.Job]{
		"name":  byPattern(func(job joblist.Job) string { return job.VM }),
		"id":    byID(func(job joblist.Job) string { return job.ID }),
		"state": byWord(words(joblist.States()), func(job joblist.Job) string { return string(job.State) }),
		"image": byImage(func(job joblist.Job) (string, string) { return job.Source, "" }),
		"until": byAge(func(job joblist.Job) time.Time { return job.Created }),
	}}
}

package cli

import (
	"fmt"
	"strings"

	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
)

// A view is an item as a template sees it: the item's own fields, and some with the names that Docker's templates use.
// Its JSON is the item's.

// vmFields lets vmView have a field called Status.
type vmFields = spec.Status

type vmView struct {
	vmFields
	ID, Names, Status, CreatedAt, Ports string `json:"-"`
}

func viewVM(vm spec.Status) vmView {
	return vmView{
		vmFields: vm, ID: vm.VMID, Names: vm.Name, Status: string(vm.State),
		CreatedAt: timeCell(vm.Created), Ports: strings.Join(vm.Publish, ", "),
	}
}

type imageView struct {
	image.View
	Repository, Tag, CreatedAt string            `json:"-"`
	Labels                     map[string]string `json:"-"`
}

func viewImage(img image.View) imageView {
	repository, tag := filter.SplitTag(img.Name)
	return imageView{View: img, Repository: repository, Tag: tag, CreatedAt: timeCell(img.CreatedAt), Labels: img.Labels()}
}

type snapshotView struct {
	disk.SnapshotInfo
	Name, CreatedAt string `json:"-"`
}

func viewSnapshot(snapshot disk.SnapshotInfo) snapshotView {
	return snapshotView{SnapshotInfo: snapshot, Name: snapshot.Tag, CreatedAt: timeCell(snapshot.Created)}
}

type jobView struct {
	joblist.Job
	Name, Image, Status, CreatedAt string `json:"-"`
}

func viewJob(job joblist.Job) jobView {
	return jobView{Job: job, Name: job.VM, Image: job.Source, Status: string(job.State), CreatedAt: timeCell(job.Created)}
}

type statsView struct {
	access.Stats
	ID, CPUPerc, MemPerc, MemUsage, NetIO, BlockIO string `json:"-"`
}

func viewStats(stats access.Stats) statsView {
	return statsView{
		Stats: stats, ID: stats.VMID,
		CPUPerc:  fmt.Sprintf("%.1f%%", stats.CPUPercent),
		MemPerc:  fmt.Sprintf("%.1f%%", 100*float64(stats.Memory)/float64(max(stats.GuestMemory, 1))),
		MemUsage: bytePair(&stats.Memory, &stats.GuestMemory),
		NetIO:    bytePair(stats.NetReceived, stats.NetSent),
		BlockIO:  bytePair(stats.DiskRead, stats.DiskWritten),
	}
}

func bytePair(first, second *int64) string {
	if first == nil || second == nil {
		return "-"
	}
	return size.Format(*first) + " / " + size.Format(*second)
}

type eventView struct {
	watch.Event
	Kind, Action, ID, Name, State string            `json:"-"`
	Labels                        map[string]string `json:"-"`
}

func viewEvent(e watch.Event) eventView {
	subject := e.Subject()
	return eventView{Event: e, Kind: e.Kind(), Action: e.Action(), ID: subject.ID, Name: subject.Name, State: subject.State, Labels: subject.Labels}
}

// Package status describes VMs from their records and their processes. It takes no lock and changes nothing.
package status

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// exitReportTimeout is how long the supervisor of a QEMU that has only just ended gets to say why.
const exitReportTimeout = time.Second

// Inspect describes a VM, also a broken one.
func Inspect(ctx context.Context, s *store.Store, name string) (spec.Status, error) {
	record, err := s.ReadComplete(name)
	if errors.Is(err, store.ErrMissing) {
		return spec.Status{}, err
	}
	if !record.Disks.WellFormed() {
		record.Disks = nil
	}
	status := Describe(s, record)
	if err != nil {
		status.Error = vocab.Explain(ctx, err)
		if !errors.Is(err, state.ErrNewer) {
			status.State = spec.Broken
			status.Pending = spec.Change{} // its stored settings may be unknown
		}
	}
	return status, nil
}

// List describes every VM, in order of name.
func List(ctx context.Context, s *store.Store) ([]spec.Status, error) {
	names, err := s.Names()
	list := []spec.Status{}
	for _, name := range names {
		if status, err := Inspect(ctx, s, name); err == nil {
			list = append(list, status)
		}
	}
	return list, err
}

// Describe is Inspect for a record that has been read.
func Describe(s *store.Store, r store.Record) spec.Status {
	secrets, _ := s.Secrets(r.Name) // a VM without them is still described, and verify names the damage
	run, running := observe(s, r.Name)
	running = running && r.Saved == nil // the QEMU of a suspended VM is about to end
	stored := s.Spec(r, secrets)
	current := stored
	var pending spec.Change
	if running || r.Saved != nil {
		current = inForce(stored, r, run)
		pending = current.ChangeTo(stored)
	}
	if running {
		current = withChoicesOf(run, current)
	}

	status := current.Status()
	status.Pending = pending
	describeRecord(s, r, &status)
	describeNetwork(s, r, &status)
	describeRun(s, r, run, running, &status)
	return status
}

// observe returns the run file, and whether its QEMU runs.
func observe(s *store.Store, name string) (run supervisor.Run, running bool) {
	run = s.Run(name)
	running = run.QEMU.Alive()
	if running || run.QEMU.PID == 0 {
		return run, running
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitReportTimeout)
	defer cancel()
	_ = run.Supervisor.Wait(ctx)
	run = s.Run(name)
	running = run.QEMU.Alive()
	if !running && run.QEMU.PID != 0 {
		run.LastExit = store.UnwatchedExit()
	}
	return run, running
}

// inForce returns the settings that a running or suspended guest has. They lag behind the stored ones until its next start.
func inForce(stored spec.Spec, r store.Record, run supervisor.Run) spec.Spec {
	current := stored
	boot := run.Boot
	if r.Saved != nil {
		boot = r.Saved.Boot
	} else {
		current = stored.StartedWith(r.ConfigOf(run.QEMU))
		if stored.Accel != spec.Auto { // a start may have been given another, or auto may have chosen this very one
			current.Accel = spec.Accel(run.Boot.Accel)
		}
	}
	// A start may have been given its own, and a resumed guest keeps those of its boot.
	current.ShowPicker = boot.ShowPicker
	current.BootArgs = boot.BootArgs
	return current
}

// withChoicesOf replaces the automatic values with those that a start chose for them.
func withChoicesOf(run supervisor.Run, current spec.Spec) spec.Spec {
	current.Accel = spec.Accel(run.Boot.Accel)
	current.SSH = run.SSH
	current.Publish = run.Publish
	if !run.Supervisor.Alive() { // the ports went with it
		current.SSH = nil
		current.Publish = nil
	}
	return current
}

func describeRecord(s *store.Store, r store.Record, status *spec.Status) {
	status.Name = r.Name
	status.VMID = r.VMID
	status.Created = r.Created
	status.Keeper = r.Keeper
	status.Image = r.Image
	status.ImageDigest = r.ImageDigest
	status.Download = s.Downloads.Progress(r.Downloads)
	status.SMBIOS = r.Hardware.Identity
	status.Snapshots = []string{}
	for _, snapshot := range r.Snapshots {
		status.Snapshots = append(status.Snapshots, snapshot.Tag)
	}
	status.Unsynced = s.UnsyncedTags(r)
	if len(r.Disks) > store.SystemIndex {
		system := r.Disks[store.SystemIndex]
		status.Disk = s.Layers.Path(system.Layers.Top())
		status.Layers = len(system.Layers)
	}
	if status.OVMFCode == "" {
		status.OVMFCode, _, _ = host.OVMF()
	}
}

func describeNetwork(s *store.Store, r store.Record, status *spec.Status) {
	status.MAC = r.Hardware.Identity.MAC().String()
	if r.Net.Mode == network.User || !state.IsID(r.VMID) {
		return
	}
	attachment, err := network.Lookup(s.Dir, r.VMID)
	if err != nil {
		return
	}
	status.Tap = cmp.Or(attachment.Tap, status.Tap)
	status.TapOwned = attachment.TapOwned
	status.Netns = attachment.Netns
	status.MAC = cmp.Or(attachment.MAC, status.MAC)
}

func describeRun(s *store.Store, r store.Record, run supervisor.Run, running bool, status *spec.Status) {
	status.State = spec.Stopped
	status.VNC = -1
	status.LastExit = run.LastExit
	status.FailedStart = s.FailedStart(r.Name)
	if r.Saved != nil {
		status.State = spec.Suspended
		status.LastExit = &supervisor.Exit{Reason: supervisor.Suspended, At: r.Saved.At}
		return
	}
	if !running {
		if exit := run.LastExit; exit != nil && exit.Reason == supervisor.Suspended {
			status.LastExit = &supervisor.Exit{Reason: supervisor.Killed, At: exit.At, Detail: "its saved RAM was discarded"}
		}
		return
	}
	status.State = spec.Running
	status.PID = run.QEMU.PID
	status.Started = run.Started
	if _, err := os.Stat(s.Dir.Machine(r.Name).Path(state.Paused)); err == nil {
		status.State = spec.Paused
	}
	if run.IP.IsValid() {
		status.IP = run.IP.String()
	}
	if run.VNC.IsValid() && run.Supervisor.Alive() {
		status.VNC = int(run.VNC.Port()) - spec.VNCBasePort
		status.VNCListen = run.VNC.Addr().String()
	}
}

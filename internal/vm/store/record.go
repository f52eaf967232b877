package store

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

const recordVersion = 1

// Record is all that is stored about a VM, apart from its secrets.
type Record struct {
	Version     int       `json:"version"`
	Name        string    `json:"name"`
	VMID        string    `json:"vmid"` // never reused, unlike the name
	Created     time.Time `json:"created"`
	Image       string    `json:"image,omitempty"`
	ImageDigest string    `json:"image_digest,omitempty"`
	// Keeper is a note by the program that manages the VM, by which it knows its own.
	Keeper string `json:"keeper,omitempty"`
	// Owner is the process that a temporary VM ends with.
	Owner process.ID `json:"owner,omitzero"`

	// LoginChange names the latest change of the secrets; see pendingSecrets.
	LoginChange string `json:"login_change,omitempty"`

	spec.Config
	StartedWith *StartedWith `json:"started_with,omitempty"`

	Disks     Disks      `json:"disks"`
	Installer *Installer `json:"installer,omitempty"`
	Snapshots []Snapshot `json:"snapshots,omitempty"` // oldest first
	Saved     *Saved     `json:"saved,omitempty"`
	// Downloads says which download to read each of its image's layers from, for as long as that is not stored.
	Downloads lazy.Keys `json:"downloads,omitempty"`
}

// StartedWith is the config that one QEMU was started with. It is recorded when the
// config changes under that QEMU, and means nothing once the QEMU has ended.
type StartedWith struct {
	QEMU   process.ID  `json:"qemu"`
	Config spec.Config `json:"config"`
}

// Snapshot is a VM's disks and NVRAM at one instant.
type Snapshot struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	Live    bool      `json:"live,omitempty"` // the guest was not shut down
	Disks   Disks     `json:"disks"`
}

// Saved is a suspended guest, and all that it depends on. QEMU itself would load it
// onto other disks, or other RAM, and report no error.
type Saved struct {
	At     time.Time  `json:"at"`
	Stream layer.Name `json:"stream"`
	// RAM is set once there has been a warm clone. Stream then holds only the devices.
	RAM   layer.Name      `json:"ram,omitempty"`
	QEMU  qemu.Build      `json:"qemu"`
	Boot  supervisor.Boot `json:"boot"`
	Disks Disks           `json:"disks"`       // without their empty tops
	IP    netip.Addr      `json:"ip,omitzero"` // a resumed guest does not ask for one again
	// FromImage is set while the guest is still the one in an image. If that cannot be resumed, the VM boots cold.
	FromImage bool `json:"from_image,omitempty"`
}

// Files lists the files that hold the guest. Saved may be nil.
func (s *Saved) Files() []layer.Name {
	switch {
	case s == nil:
		return nil
	case s.RAM == "":
		return []layer.Name{s.Stream}
	}
	return []layer.Name{s.Stream, s.RAM}
}

// HasLoader reports whether the VM boots through OpenCore.
func (r Record) HasLoader() bool { return r.Hardware.Loader != "" }

// Temporary reports whether the VM is a job's, and ends with its owner.
func (r Record) Temporary() bool { return r.Owner != process.ID{} }

// OwnerGone reports whether a temporary VM's owner has ended. It is also true of an owner
// in another pid namespace, which only JobLock shows to be alive.
func (r Record) OwnerGone() bool { return r.Temporary() && !r.Owner.Alive() }

// ConfigOf returns the config that a running QEMU of this VM was started with.
func (r Record) ConfigOf(qemuID process.ID) spec.Config {
	if r.StartedWith != nil && r.StartedWith.QEMU == qemuID {
		return r.StartedWith.Config
	}
	return r.Config
}

// FindSnapshot returns the snapshot with this tag, or for "" the newest.
func (r Record) FindSnapshot(tag string) (Snapshot, error) {
	for _, snapshot := range slices.Backward(r.Snapshots) {
		if snapshot.Tag == tag || tag == "" {
			return snapshot, nil
		}
	}
	if tag == "" {
		return Snapshot{}, fault.NotFound.Errorf("vm %q has no snapshot; take one with %s", r.Name, vocab.Snapshot)
	}
	return Snapshot{}, vocab.About(vocab.Tag, fault.NotFound.Errorf("vm %q has no snapshot %q; %s lists them", r.Name, tag, vocab.ListSnapshots))
}

// Files lists every file in the layer store that the VM needs.
func (r Record) Files() []layer.Name {
	files := r.Disks.Files()
	for _, snapshot := range r.Snapshots {
		files = append(files, snapshot.Disks.Files()...)
	}
	if r.Installer != nil {
		files = append(files, r.Installer.Layers...)
	}
	if r.Hardware.Firmware != "" {
		files = append(files, r.Hardware.Firmware)
	}
	return append(files, r.Saved.Files()...)
}

// Stacks returns every stack of the VM and its snapshots.
func (r Record) Stacks() (stacks []layer.Stack) {
	all := slices.Clone(r.Disks)
	for _, snapshot := range r.Snapshots {
		all = append(all, snapshot.Disks...)
	}
	for _, disk := range all {
		stacks = append(stacks, disk.Layers)
	}
	return stacks
}

// Writes reports whether the VM, when it runs, writes to this file.
func (r Record) Writes(file layer.Name) bool {
	if r.Installer != nil && !r.Installer.CD && r.Installer.Layers.Top() == file {
		return true
	}
	return slices.ContainsFunc(r.Disks, func(d Disk) bool { return d.Layers.Top() == file })
}

// validate keeps a damaged record from naming paths, or from crashing a verb.
func (r Record) validate(name string) error {
	const macLength = 6
	switch {
	case r.Name != name:
		return fmt.Errorf("its record names vm %q", r.Name)
	case !state.IsID(r.VMID):
		return errors.New("its record has no valid vmid")
	case r.HasLoader() && !r.Hardware.Loader.Valid():
		return errors.New("its record names no valid loader")
	case len(r.Hardware.Identity.MAC()) != macLength:
		return errors.New("its record has no valid MAC")
	case slices.ContainsFunc(r.Files(), func(file layer.Name) bool { return !file.Valid() }):
		return errors.New("its record names a file that is no layer")
	case !r.Disks.WellFormed() || slices.ContainsFunc(r.Disks, func(d Disk) bool { return len(d.Layers) == 0 }),
		r.Installer != nil && len(r.Installer.Layers) == 0,
		slices.ContainsFunc(r.Snapshots, func(s Snapshot) bool { return !s.Disks.WellFormed() }):
		return errors.New("its record lacks a disk")
	case !r.ownsTops():
		return errors.New("its record would have it write to a frozen layer")
	}
	return r.Hardware.Check()
}

// ownsTops reports whether each file that the VM writes is no image's, and is named only once.
func (r Record) ownsTops() bool {
	r.Saved = nil // wrong RAM fails the resume, and can be discarded; it need not break the VM
	written := slices.DeleteFunc(r.Files(), func(file layer.Name) bool { return !r.Writes(file) })
	tops := len(r.Disks)
	if r.Installer != nil && !r.Installer.CD {
		tops++
	}
	if len(written) != tops || slices.ContainsFunc(written, layer.Name.IsImage) {
		return false
	}
	slices.Sort(written)
	return len(slices.Compact(written)) == tops
}

package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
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

	Hardware Hardware       `json:"hardware"`
	Accel    Accel          `json:"accel"`
	Net      network.Config `json:"net"`
	Offline  bool           `json:"offline,omitempty"`
	SSH      *network.Port  `json:"ssh,omitempty"`
	Publish  []network.Port `json:"publish,omitempty"`

	ExitOnReboot bool   `json:"exit_on_reboot,omitempty"`
	ShowPicker   bool   `json:"show_picker,omitempty"`
	BootArgs     string `json:"boot_args,omitempty"`

	Disks     Disks      `json:"disks"`
	Installer *Installer `json:"installer,omitempty"`
	Snapshots []Snapshot `json:"snapshots,omitempty"` // oldest first
	Saved     *Saved     `json:"saved,omitempty"`
}

// Hardware is what, beside the disks, must stay as it is under a running or suspended guest.
type Hardware struct {
	CPUs        int               `json:"cpus"`
	MemoryMiB   int64             `json:"memory_mib"`
	Hugepages   bool              `json:"hugepages,omitempty"`
	SSD         bool              `json:"ssd,omitempty"`
	Suspendable bool              `json:"suspendable,omitempty"`
	SMC         bool              `json:"smc,omitempty"` // the key is among the secrets
	Resolution  string            `json:"resolution,omitempty"`
	Identity    opencore.Identity `json:"identity"`
	Loader      opencore.Loader   `json:"loader,omitempty"`   // none boots the disk directly
	Firmware    layer.Name        `json:"firmware,omitempty"` // none is the distribution's
}

func (r Record) temporary() bool { return r.Owner != process.ID{} }

// ownerGone is also true of an owner in another pid namespace, which only jobLock shows to be alive.
func (r Record) ownerGone() bool { return r.temporary() && !r.Owner.Alive() }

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
	return r.Installer != nil && !r.Installer.CD && r.Installer.Layers.Top() == file ||
		slices.ContainsFunc(r.Disks, func(d Disk) bool { return d.Layers.Top() == file })
}

var (
	namePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}$`)
	errMissing  = errors.New("not found")
)

func checkName(what, name string) error {
	if !namePattern.MatchString(name) {
		return fault.Invalid.Errorf("%q is not a valid %s; use up to 63 letters, digits, dots, dashes and underscores, the first a letter or digit", name, what)
	}
	return nil
}

func notFound(name string) error { return fault.NotFound.Errorf("vm %q %w", name, errMissing) }

// read returns a VM's record. With state.ErrNewer it comes back as far as it is understood.
func (m *Manager) read(name string) (Record, error) {
	if !namePattern.MatchString(name) {
		return Record{}, notFound(name)
	}
	record, err := state.ReadRecord[Record](m.Dir.Machine(name).Path(state.Record), recordVersion)
	if err == nil {
		err = record.validate(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return Record{}, notFound(name)
	case errors.Is(err, state.ErrNewer):
		record.Name = name
		return record, fault.Conflict.Errorf("vm %q: %w", name, err)
	case err != nil:
		return Record{Name: name}, fault.Conflict.Errorf("vm %q is broken (%w); repair its record, or remove it with `vm rm --force`", name, err)
	}
	return record, nil
}

// peek is read for a command that neither rewrites the record nor starts the VM.
func (m *Manager) peek(name string) (Record, error) {
	record, err := m.read(name)
	if errors.Is(err, state.ErrNewer) {
		err = nil
	}
	return record, err
}

// validate keeps a damaged record from naming paths, or from crashing a verb.
func (r Record) validate(name string) error {
	hw := r.Hardware
	switch {
	case r.Name != name:
		return fmt.Errorf("its record names vm %q", r.Name)
	case !state.IsID(r.VMID):
		return errors.New("its record has no valid vmid")
	case hw.Loader != "" && !hw.Loader.Valid():
		return errors.New("its record names no valid loader")
	case len(hw.Identity.MAC()) != len(net.HardwareAddr{5: 0}):
		return errors.New("its record has no valid MAC")
	case slices.ContainsFunc(r.Files(), func(file layer.Name) bool { return !file.Valid() }):
		return errors.New("its record names a file that is no layer")
	case !r.Disks.wellFormed() || slices.ContainsFunc(r.Disks, func(d Disk) bool { return len(d.Layers) == 0 }),
		r.Installer != nil && len(r.Installer.Layers) == 0,
		slices.ContainsFunc(r.Snapshots, func(s Snapshot) bool { return !s.Disks.wellFormed() }):
		return errors.New("its record lacks a disk")
	case !r.ownsTops():
		return errors.New("its record would have it write to a frozen layer")
	}
	return hw.check()
}

// ownsTops reports whether each file that the VM writes is no image's, and is named only once.
func (r Record) ownsTops() bool {
	r.Saved = nil // wrong RAM fails the resume, and can be discarded; it need not break the VM
	written := slices.DeleteFunc(r.Files(), func(file layer.Name) bool { return !r.Writes(file) })
	tops := len(r.Disks)
	if r.Installer != nil && !r.Installer.CD {
		tops++
	}
	slices.Sort(written)
	return len(written) == tops && len(slices.Compact(written)) == tops && !slices.ContainsFunc(written, layer.Name.IsImage)
}

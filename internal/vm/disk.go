package vm

import (
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
)

// Disk is one stack of layers. In a VM its top is written; in a snapshot all are
// frozen, and a disk that was never written has none.
type Disk struct {
	Name   string      `json:"name"`
	Port   int         `json:"port"` // SATA
	Size   int64       `json:"size"`
	Layers layer.Stack `json:"layers"`
}

// Disks are a VM's NVRAM, its system disk and its data disks, in that order. NVRAM is
// a stack like the others, so that one switch of tops catches all at the same instant.
type Disks []Disk

const (
	nvramIndex = iota
	systemIndex
	firstDataIndex

	nvramPort   = -1 // it is flash, on no port
	minDiskSize = 16 * size.MiB
	sectorSize  = 512
	// MaxDataDisks is how many SATA ports the loader and the system disk leave.
	MaxDataDisks = qemu.Ports - 2
)

// Installer is install or recovery media. It is in no snapshot.
type Installer struct {
	Disk
	CD bool `json:"cd,omitempty"`
	// Booted is set by the first boot with the media, which alone shows the picker.
	Booted bool `json:"booted,omitempty"`
}

// Files lists the disks' layers.
func (d Disks) Files() (files []layer.Name) {
	for _, disk := range d {
		files = append(files, disk.Layers...)
	}
	return files
}

func (d Disks) depth() (deepest int) {
	for _, disk := range d {
		deepest = max(deepest, len(disk.Layers))
	}
	return deepest
}

func (d Disks) wellFormed() bool {
	return len(d) >= firstDataIndex && d[nvramIndex].Port == nvramPort && d[systemIndex].Port == qemu.SystemPort &&
		!slices.ContainsFunc(d, func(disk Disk) bool { return disk.Size <= 0 || disk.Size > layer.MaxSize })
}

func (d Disks) equal(other Disks) bool {
	return slices.EqualFunc(d, other, func(a, b Disk) bool {
		return a.Port == b.Port && a.Size == b.Size && slices.Equal(a.Layers, b.Layers)
	})
}

// withTops returns frozen disks with a new, empty top on each.
func (d Disks) withTops(work *layer.Work) (Disks, error) {
	disks := slices.Clone(d)
	for i := range disks {
		if err := disks[i].addTop(work); err != nil {
			return nil, err
		}
	}
	return disks, nil
}

func (d *Disk) addTop(work *layer.Work) error {
	if len(d.Layers) >= layer.MaxDepth {
		return fault.Conflict.Errorf("the %s disk has reached the limit of %d layers; %s", d.Name, layer.MaxDepth, depthRemedy)
	}
	top, err := work.Overlay(d.Layers.Top(), d.Size)
	d.Layers = d.Layers.With(top)
	return err
}

const depthRemedy = "delete the snapshots and clones that you no longer need and run `vm compact`, or `vm commit` the VM and go on from that image"

func (r Record) freePort() (int, error) {
	for port := range qemu.Ports {
		taken := port == qemu.LoaderPort || port == qemu.SystemPort || r.Installer != nil && r.Installer.Port == port ||
			slices.ContainsFunc(r.Disks, func(d Disk) bool { return d.Port == port })
		if !taken {
			return port, nil
		}
	}
	return 0, fault.Invalid.Errorf("no SATA port is free: a VM has at most %d data disks, counting install media", MaxDataDisks)
}

// DataDisk asks for an empty data disk.
type DataDisk struct {
	Name string // optional
	Size int64
}

// ParseDataDisk reads "size=S[,name=N]".
func ParseDataDisk(text string) (DataDisk, error) {
	var disk DataDisk
	seen := map[string]bool{}
	for part := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(part, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		var err error
		switch {
		case seen[key]:
			err = fault.Invalid.Errorf("%s is given twice", key)
		case key == "size":
			disk.Size, err = size.Parse(value, 1)
		case key == "name":
			disk.Name, err = value, checkName("disk name", value)
		default:
			err = fault.Invalid.Errorf("%q is not known; write size=20G or size=20G,name=work", key)
		}
		if err != nil {
			return DataDisk{}, fault.Invalid.Errorf("data disk %q: %w", text, err)
		}
		seen[key] = true
	}
	if !seen["size"] {
		return DataDisk{}, fault.Invalid.Errorf("data disk %q has no size; write size=20G or size=20G,name=work", text)
	}
	return disk, nil
}

// diskSize checks a requested size and rounds it up to whole sectors.
func diskSize(what string, bytes int64) (int64, error) {
	if bytes < minDiskSize || bytes > layer.MaxSize {
		return 0, fault.Invalid.Errorf("%s of %s is impossible; give %s to %s, with a unit such as 100G",
			what, size.Format(bytes), size.Format(minDiskSize), size.Format(layer.MaxSize))
	}
	return (bytes + sectorSize - 1) / sectorSize * sectorSize, nil
}

// grow sets the size that the disk's next top will have.
func (d *Disk) grow(bytes int64) error {
	bytes, err := diskSize("a disk", bytes)
	if err != nil {
		return err
	}
	if bytes < d.Size {
		return fault.Invalid.Errorf("a disk can only grow: %s is less than its %s", size.Format(bytes), size.Format(d.Size))
	}
	d.Size = bytes
	return nil
}

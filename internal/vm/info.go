package vm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// State is what a VM is doing. It is observed, never recorded.
type State string

// The states.
const (
	Running   State = "running"
	Stopped   State = "stopped"
	Paused    State = "paused" // the host's disk is full
	Suspended State = "suspended"
	Broken    State = "broken" // its record cannot be read
)

// Info is a VM as `vm inspect` and the API show it. Scripts rely on every field.
type Info struct {
	Name         string            `json:"name"`
	VMID         string            `json:"vmid"`
	State        State             `json:"state"`
	PID          int               `json:"pid"`
	Image        string            `json:"image"`
	ImageDigest  string            `json:"image_digest"`
	CPUs         int               `json:"cpus"`
	Memory       string            `json:"memory"` // MiB
	Storage      int64             `json:"storage"`
	Disk         string            `json:"disk"`
	DataDisks    []string          `json:"data_disks"`
	Layers       int               `json:"layers"` // of the system disk
	Installer    string            `json:"installer"`
	OpenCore     string            `json:"opencore"`
	OVMFCode     string            `json:"ovmf_code"`
	OVMFVars     string            `json:"ovmf_vars"`
	MAC          string            `json:"mac"`
	SMBIOS       opencore.Identity `json:"smbios"`
	NetMode      network.Mode      `json:"net_mode"`
	Tap          string            `json:"tap"`
	TapOwned     bool              `json:"tap_owned"`
	BridgeDev    string            `json:"bridge_dev"`
	Netns        string            `json:"netns"`
	IP           string            `json:"ip"`
	Offline      bool              `json:"offline"`
	Publish      []string          `json:"publish"`
	VNC          int               `json:"vnc"` // the display; -1 when off
	VNCListen    string            `json:"vnc_listen"`
	SSHPort      int               `json:"ssh_port"`
	SSHListen    string            `json:"ssh_listen"`
	Hugepages    bool              `json:"hugepages"`
	ExitOnReboot bool              `json:"exit_on_reboot"`
	SSD          bool              `json:"ssd"`
	Suspendable  bool              `json:"suspendable"`
	Accel        Accel             `json:"accel"`
	Snapshots    []string          `json:"snapshots"`
	Created      time.Time         `json:"created"`
	Started      time.Time         `json:"started,omitzero"`
	LastExit     *supervisor.Exit  `json:"last_exit"`
	Keeper       string            `json:"keeper,omitempty"`
	Error        string            `json:"error,omitempty"` // why it cannot be started
}

// MemoryMiB returns Memory, which is text for upstream's scripts, as a number.
func (info *Info) MemoryMiB() int64 {
	mib, _ := strconv.ParseInt(info.Memory, 10, 64) // describe printed it
	return mib
}

var unseenExit = supervisor.Exit{Reason: supervisor.Unknown, Detail: "it ended unwatched, as when the host goes down"}

// Inspect describes a VM, also a broken one. It takes no lock.
func (m *Manager) Inspect(name string) (Info, error) {
	record, err := m.read(name)
	if errors.Is(err, errMissing) {
		return Info{}, err
	}
	if !record.Disks.wellFormed() {
		record.Disks = nil
	}
	info := m.describe(record)
	if err != nil {
		info.Error = err.Error()
		if !errors.Is(err, state.ErrNewer) {
			info.State = Broken
		}
	}
	return info, nil
}

// List describes every VM, in order of name.
func (m *Manager) List() ([]Info, error) {
	names, err := state.Names(m.Dir.Machines())
	list := []Info{}
	for _, name := range names {
		if info, err := m.Inspect(name); err == nil {
			list = append(list, info)
		}
	}
	return list, err
}

func (m *Manager) describe(r Record) Info {
	hw := r.Hardware
	info := Info{
		Name: r.Name, VMID: r.VMID, State: Stopped, Image: r.Image, ImageDigest: r.ImageDigest,
		CPUs: hw.CPUs, Memory: strconv.FormatInt(hw.MemoryMiB, 10), MAC: hw.Identity.MAC().String(), SMBIOS: hw.Identity,
		NetMode: r.Net.Mode, Tap: r.Net.Tap, BridgeDev: r.Net.Bridge, Offline: r.Offline, VNC: -1,
		Hugepages: hw.Hugepages, ExitOnReboot: r.ExitOnReboot, SSD: hw.SSD, Suspendable: hw.Suspendable,
		Accel: r.Accel, Created: r.Created, Keeper: r.Keeper, DataDisks: []string{}, Snapshots: []string{},
	}
	for _, snapshot := range r.Snapshots {
		info.Snapshots = append(info.Snapshots, snapshot.Tag)
	}
	m.describeFiles(r, &info)
	if r.Net.Mode != network.User && state.IsID(r.VMID) {
		if net, err := network.Lookup(m.Dir, r.VMID); err == nil {
			info.Tap, info.TapOwned, info.Netns, info.MAC = cmp.Or(net.Tap, info.Tap), net.TapOwned, net.Netns, cmp.Or(net.MAC, info.MAC)
		}
	}
	info.setPorts(r.SSH, r.Publish)
	m.describeRun(r, &info)
	return info
}

func (m *Manager) describeFiles(r Record, info *Info) {
	for i, disk := range r.Disks {
		switch top := m.Layers.Path(disk.Layers.Top()); i {
		case nvramIndex:
			info.OVMFVars = top
		case systemIndex:
			info.Disk, info.Storage, info.Layers = top, disk.Size, len(disk.Layers)
		default:
			info.DataDisks = append(info.DataDisks, top)
		}
	}
	if r.Installer != nil {
		info.Installer = m.Layers.Path(r.Installer.Layers.Top())
	}
	if info.OpenCore = None; r.Hardware.Loader != "" {
		info.OpenCore = m.Loaders.Path(r.Hardware.Loader)
	}
	if r.Hardware.Firmware != "" {
		info.OVMFCode = m.Layers.Path(r.Hardware.Firmware)
	} else {
		info.OVMFCode, _, _ = host.OVMF()
	}
}

func (info *Info) setPorts(ssh *network.Port, publish []network.Port) {
	if info.SSHPort, info.SSHListen = 0, ""; ssh != nil {
		info.SSHPort, info.SSHListen = int(ssh.Host), ssh.Addr.String()
	}
	info.Publish = []string{}
	for _, port := range publish {
		info.Publish = append(info.Publish, port.String())
	}
}

// observe returns the run file, and whether its QEMU runs. If that has only just
// ended, it gives the supervisor a moment to say why.
func (m *Manager) observe(name string) (run supervisor.Run, alive bool) {
	run = m.run(name)
	if alive = run.QEMU.Alive(); alive || run.QEMU.PID == 0 {
		return run, alive
	}
	moment, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = run.Supervisor.Wait(moment)
	run = m.run(name)
	if alive = run.QEMU.Alive(); !alive && run.QEMU.PID != 0 {
		run.LastExit = &unseenExit
	}
	return run, alive
}

func (m *Manager) describeRun(r Record, info *Info) {
	run, alive := m.observe(r.Name)
	info.LastExit = run.LastExit
	if r.Saved != nil {
		info.State, info.LastExit = Suspended, &supervisor.Exit{Reason: supervisor.Suspended, At: r.Saved.At}
		return
	}
	if exit := run.LastExit; !alive && exit != nil && exit.Reason == supervisor.Suspended {
		info.LastExit = &supervisor.Exit{Reason: supervisor.Killed, At: exit.At, Detail: "its saved RAM was discarded"}
	}
	if !alive {
		return
	}
	info.State, info.PID, info.Accel, info.Started = Running, run.QEMU.PID, Accel(run.Boot.Accel), run.Started
	if _, err := os.Stat(m.Dir.Machine(r.Name).Path(state.Paused)); err == nil {
		info.State = Paused
	}
	if run.IP.IsValid() {
		info.IP = run.IP.String()
	}
	if !run.Supervisor.Alive() { // the ports went with it
		info.setPorts(nil, nil)
		return
	}
	info.setPorts(run.SSH, run.Publish)
	if run.VNC.IsValid() {
		info.VNC, info.VNCListen = int(run.VNC.Port())-VNCBasePort, run.VNC.Addr().String()
	}
}

package qemu

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// CPUModel is known to boot macOS on Intel and AMD hosts. Trimming it has made a
// first boot spin for ever.
const CPUModel = "Skylake-Client,-hle,-rtm,kvm=on,vendor=GenuineIntel,+invtsc,vmware-cpuid-freq=on," +
	"+ssse3,+sse4.2,+popcnt,+avx,+aes,+xsave,+xsaveopt,+pcid,+invpcid,+tsc-deadline,+rdtscp,+xsavec,check"

const (
	sandbox = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
	// ramID names the RAM in saved state, so it is the same for every kind of backing.
	ramID    = "pc.ram"
	netdevID = "net0"
)

// device is the JSON form of -device.
type device struct {
	Driver       string `json:"driver"`
	ID           string `json:"id,omitempty"`
	Bus          string `json:"bus,omitempty"`
	Addr         string `json:"addr,omitempty"`
	Drive        string `json:"drive,omitempty"`
	BootIndex    int    `json:"bootindex,omitempty"`
	RotationRate int    `json:"rotation_rate,omitempty"`
	ReadError    string `json:"rerror,omitempty"`
	WriteError   string `json:"werror,omitempty"`
	Netdev       string `json:"netdev,omitempty"`
	MAC          string `json:"mac,omitempty"`
	MTU          int    `json:"host_mtu,omitempty"`
}

// memoryBackend is the JSON form of -object for RAM.
type memoryBackend struct {
	Type     string `json:"qom-type"`
	ID       string `json:"id"`
	Size     int64  `json:"size"`
	Path     string `json:"mem-path,omitempty"`
	Share    bool   `json:"share"`
	HugeTLB  bool   `json:"hugetlb,omitempty"`
	Prealloc bool   `json:"prealloc,omitempty"`
}

func encode[T device | memoryBackend | node | nodeOver | nbdNode](value T) string {
	text, _ := json.Marshal(value) // these types always encode
	return string(text)
}

// escape makes text one value in a comma-separated option.
func escape(text string) string { return strings.ReplaceAll(text, ",", ",,") }

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Args returns QEMU's arguments. The guest stays paused until Monitor.Continue.
func (s Spec) Args() []string {
	args := []string{"-name", "guest=" + escape(s.Name), "-no-user-config", "-sandbox", sandbox, "-S"}
	for _, part := range [][]string{s.machine(), s.drives(), s.devices(), s.consoles()} {
		args = append(args, part...)
	}
	if s.ExitOnReboot {
		args = append(args, "-no-reboot")
	}
	if s.Incoming {
		args = append(args, "-incoming", "defer")
	}
	return args
}

func (s Spec) machine() []string {
	ram := memoryBackend{Type: "memory-backend-ram", ID: ramID, Size: s.Memory.MiB << 20}
	switch {
	case s.Memory.File != "":
		ram.Type = "memory-backend-file"
		ram.Path = s.Memory.File
		ram.Share = s.Memory.Shared
	case s.Memory.Hugepages:
		ram.Type = "memory-backend-memfd"
		ram.HugeTLB = true
		ram.Prealloc = true
		ram.Share = true
	}
	cpu := CPUModel
	if s.TSCFrequency != 0 {
		cpu += ",tsc-frequency=" + strconv.FormatInt(s.TSCFrequency, 10)
	}
	// macOS wants a power of two of cores in a socket, so sockets take the odd factor.
	allCores := s.CPUs / 2
	cores := allCores & -allCores // the largest power of two that divides it
	return []string{
		"-machine", fmt.Sprintf("%s,memory-backend=%s,pflash0=%s,pflash1=%s", cmp.Or(s.Machine, newestMachine), ramID, s.Firmware.top(), s.NVRAM.top()),
		"-accel", string(s.Accel),
		"-cpu", cpu,
		"-smp", fmt.Sprintf("%d,sockets=%d,cores=%d,threads=2", s.CPUs, allCores/cores, cores),
		"-m", strconv.FormatInt(s.Memory.MiB, 10),
		"-object", encode(ram),
		"-smbios", "type=2",
		// With no sleep states, an idle macOS cannot fall into a sleep from which it may not wake.
		"-global", "ICH9-LPC.disable_s3=1",
		"-global", "ICH9-LPC.disable_s4=1",
	}
}

func (s Spec) drives() (args []string) {
	drives := []Drive{s.Firmware, s.NVRAM}
	for _, disk := range s.Disks {
		drives = append(drives, disk.Drive)
	}
	for _, drive := range drives {
		for i := range drive.Files {
			for _, blockdev := range drive.blockdevs(i, s.IOUring) {
				args = append(args, "-blockdev", blockdev)
			}
		}
	}
	return args
}

func (s Spec) netdevs() []string {
	if s.NIC.Tap {
		return []string{"-netdev", fmt.Sprintf("tap,id=%s,fd=%d", netdevID, LinkFD)}
	}
	// QEMU listens, so that a new network process can take the place of one that has died.
	args := []string{"-netdev", fmt.Sprintf("stream,id=%s,server=on,addr.type=fd,addr.str=%d", netdevID, LinkFD)}
	if s.Incoming {
		args = append(args, "-netdev", "user,restrict=on,id="+spareSlirpID)
	}
	return args
}

// devices pins the PCI slots: macOS ties its network settings to the NIC's path.
func (s Spec) devices() []string {
	args := append([]string{"-vga", "none"}, s.netdevs()...)
	devices := []device{
		{Driver: "qemu-xhci", ID: "xhci", Addr: "0x1"},
		{Driver: "usb-kbd", Bus: "xhci.0"},
		{Driver: "usb-tablet", Bus: "xhci.0"},
		{Driver: "ich9-ahci", ID: "sata", Addr: "0x2"},
		{Driver: "vmware-svga", Addr: "0x3"},
		{Driver: "virtio-net-pci", Addr: "0x4", Netdev: netdevID, MAC: s.NIC.MAC, MTU: s.NIC.MTU},
	}
	for _, disk := range s.Disks {
		d := device{Driver: "ide-hd", ID: disk.ID, Bus: "sata." + strconv.Itoa(disk.Port), Drive: disk.top(), BootIndex: disk.BootIndex}
		if disk.CD {
			d.Driver = "ide-cd"
		} else if disk.SSD {
			d.RotationRate = 1
		}
		if len(disk.Sockets) > 0 { // a write may have to read the rest of its cluster
			d.ReadError = "stop"
			d.WriteError = "stop"
		}
		devices = append(devices, d)
	}
	for _, d := range devices {
		args = append(args, "-device", encode(d))
	}
	if s.SMC {
		args = append(args, "-readconfig", fdPath(SMCConfigFD))
	}
	return args
}

func (s Spec) consoles() []string {
	args := []string{
		"-display", "none",
		"-chardev", "file,id=serial,append=on,path=" + escape(s.SerialLog), "-serial", "chardev:serial",
		"-chardev", fmt.Sprintf("socket,id=events,fd=%d,server=on,wait=off", EventSocketFD), "-qmp", "chardev:events",
		"-chardev", fmt.Sprintf("socket,id=commands,fd=%d,server=on,wait=off", CommandSocketFD), "-qmp", "chardev:commands",
	}
	vnc := "none" // nothing listens, but Monitor.OpenVNC works
	if s.VNCSocket != "" {
		vnc = "unix:" + escape(s.VNCSocket)
	}
	if s.VNCAuth {
		args = append(args, "-object", "secret,id=vnc-password,file="+fdPath(VNCPasswordFD))
		vnc += ",password-secret=vnc-password"
	}
	return append(args, "-vnc", vnc, "-k", "en-us")
}

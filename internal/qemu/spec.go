// Package qemu turns the description of a virtual Mac into QEMU's arguments, and
// talks to a running QEMU.
package qemu

// Accel is how the guest's CPU runs.
type Accel string

// The accelerators.
const (
	KVM Accel = "kvm"
	TCG Accel = "tcg" // emulation
)

// The descriptors that QEMU expects to inherit. Those that a Spec does not call for may be closed.
const (
	EventSocketFD   = 3 + iota // a listening Unix socket, for the supervisor's QMP
	CommandSocketFD            // another, for commands' QMP
	VNCPasswordFD              // a file that holds the password
	SMCConfigFD                // a file that holds SMCConfig
	LinkFD                     // the TAP, or a Unix socket on which to listen for the user network
)

// SATA ports. The others are for data disks and install media.
const (
	LoaderPort = 2
	SystemPort = 4
	Ports      = 6
)

// Spec describes one run of a virtual Mac. Paths are relative to QEMU's directory,
// or absolute. It holds no secret.
type Spec struct {
	Name         string
	Machine      string // from Build.MachineType; "" is the newest
	Accel        Accel
	CPUs         int   // even
	TSCFrequency int64 // in Hz; 0 leaves it to KVM
	Memory       Memory
	ExitOnReboot bool
	SMC          bool // add Apple's SMC device, from SMCConfigFD

	Firmware Drive
	NVRAM    Drive
	Disks    []Disk
	IOUring  bool

	NIC       NIC
	SerialLog string
	VNCSocket string // "" for no listener
	VNCAuth   bool   // take a password from VNCPasswordFD
	Incoming  bool   // wait for Monitor.Load instead of booting
}

// Memory is the guest's RAM.
type Memory struct {
	MiB       int64
	Hugepages bool
	File      string // start from this file's content
	Shared    bool   // write to File, rather than to private copies of its pages
}

// Drive is a stack of files, bottom first, of which only the last is written.
type Drive struct {
	ID       string   `json:"id"` // at most 12 letters and digits; unique in the VM
	Files    []string `json:"files"`
	Raw      bool     `json:"raw,omitempty"` // a single raw file, not qcow2
	ReadOnly bool     `json:"read_only,omitempty"`
	// Sockets has the NBD server of each file that is still downloading. The guest pauses when a read from one fails.
	Sockets map[string]string `json:"sockets,omitempty"`
}

// Disk is a drive on a SATA port.
type Disk struct {
	Drive
	Port      int
	CD        bool
	SSD       bool
	BootIndex int // from 1; 0 is not in the boot order
}

// NIC is the network card.
type NIC struct {
	MAC string
	Tap bool // LinkFD is a TAP
	MTU int
}

// SMCConfig returns the -readconfig text that gives the SMC its key, which has no
// quote or newline. A file keeps the key out of QEMU's arguments.
func SMCConfig(key string) string {
	return "[device \"smc\"]\ndriver = \"isa-applesmc\"\nosk = \"" + key + "\"\n"
}

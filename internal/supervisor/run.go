// Package supervisor is the small process beside each running VM. It starts QEMU and
// the user network, serves the VM's mounts, relays its host ports, answers DHCP, and records why the VM ended. QEMU does
// not depend on it.
package supervisor

import (
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

const runVersion = 1

// Run is the run file: the facts of a VM's latest start. Whether they still
// hold is known only by looking at the processes.
type Run struct {
	Version    int           `json:"version"`
	QEMU       process.ID    `json:"qemu,omitzero"`
	Supervisor process.ID    `json:"supervisor,omitzero"`
	Network    process.ID    `json:"network,omitzero"` // in user mode; see HasSlirp
	Mounts     []MountServer `json:"mounts,omitempty"`
	Downloads  []Download    `json:"downloads,omitempty"`
	IsTraced   bool          `json:"traced,omitempty"` // QEMU was started to note what the boot reads
	Started    time.Time     `json:"started,omitzero"`
	Boot       Boot          `json:"boot,omitzero"`
	IOUring    bool          `json:"io_uring,omitempty"` // this QEMU's disks use it

	Net network.Attachment `json:"net,omitzero"`
	Ports
	VNC netip.AddrPort `json:"vnc,omitzero"`
	IP  netip.Addr     `json:"ip,omitzero"` // the address that the guest was seen to use

	LastExit *Exit `json:"last_exit,omitempty"` // of this run once it has ended, else of the one before
}

// Boot is what a guest was booted with, beyond its record. Saved RAM can be resumed only with the same values.
type Boot struct {
	Accel        qemu.Accel      `json:"accel"`
	CPU          string          `json:"cpu"`
	TSCFrequency int64           `json:"tsc_frequency,omitempty"`
	Firmware     string          `json:"firmware,omitempty"` // its digest, for a VM that can be suspended
	Loader       opencore.Loader `json:"loader,omitempty"`
	ShowPicker   bool            `json:"show_picker,omitempty"`
	BootArgs     string          `json:"boot_args,omitempty"`
}

// Reason is why a VM ended.
type Reason string

// The reasons.
const (
	Shutdown  Reason = "shutdown"
	Reboot    Reason = "reboot"
	Killed    Reason = "killed"
	Crash     Reason = "crash"
	Failed    Reason = "failed" // the start did not get the guest running, or its download was not its image
	Suspended Reason = "suspended"
	Unknown   Reason = "unknown"
)

// Exit is the end of a run.
type Exit struct {
	Reason Reason    `json:"reason" jsonschema:"why it ended; failed is a start that did not get the guest running, and unknown is usual after a host reboot"`
	At     time.Time `json:"at,omitzero" jsonschema:"when it ended, if that is known"`
	Detail string    `json:"detail,omitempty" jsonschema:"more about the reason, such as QEMU's last error message"`
}

func (e Exit) String() string {
	if e.Detail == "" {
		return string(e.Reason)
	}
	return string(e.Reason) + ": " + e.Detail
}

// ReadRun reads a VM's run file. A VM that never ran has the zero Run.
func ReadRun(folder state.Machine) (Run, error) {
	run, err := state.ReadRecord[Run](folder.Path(state.Run), runVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return Run{}, nil
	}
	return run, err
}

// Write replaces a VM's run file. Only the supervisor may do so while it runs,
// and otherwise only the holder of the VM's lock.
func (r Run) Write(dir state.Dir, folder state.Machine) error {
	r.Version = runVersion
	return state.WriteRecord(dir, folder.Path(state.Run), r)
}

// Ended returns the run file of a VM that has just ended. Its ports and display are forgotten.
func Ended(reason Reason, detail string) Run {
	return Run{LastExit: &Exit{Reason: reason, At: time.Now().UTC(), Detail: detail}}
}

// HasSlirp reports whether the first release started this run in user mode. Its network is inside QEMU, and has no rules.
func (r Run) HasSlirp() bool { return r.Net.Tap == "" && !r.HasNetworkProcess() }

// HasNetworkProcess reports whether the run's network is a process of ours. That process may have died.
func (r Run) HasNetworkProcess() bool { return r.Network.PID != 0 }

// Ports are the host ports that lead to a user-mode guest.
type Ports struct {
	SSH     *network.Port  `json:"ssh,omitempty"`
	Publish []network.Port `json:"publish,omitempty"`
}

// clone returns ports whose numbers can be filled in. The original may be a record's, which must keep its zeros.
func (p Ports) clone() Ports {
	p.Publish = slices.Clone(p.Publish)
	if p.SSH != nil {
		p.SSH = new(*p.SSH)
	}
	return p
}

// all lists the ports in the order of their sockets.
func (p *Ports) all() []*network.Port {
	var ports []*network.Port
	if p.SSH != nil {
		ports = append(ports, p.SSH)
	}
	for i := range p.Publish {
		ports = append(ports, &p.Publish[i])
	}
	return ports
}

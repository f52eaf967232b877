// Package supervisor is the small process beside each running VM. It starts QEMU,
// relays the VM's host ports, answers DHCP, and records why the VM ended. QEMU does
// not depend on it.
package supervisor

import (
	"errors"
	"io/fs"
	"net/netip"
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
	Version    int        `json:"version"`
	QEMU       process.ID `json:"qemu,omitzero"`
	Supervisor process.ID `json:"supervisor,omitzero"`
	Started    time.Time  `json:"started,omitzero"`
	Boot       Boot       `json:"boot,omitzero"`
	IOUring    bool       `json:"io_uring,omitempty"` // this QEMU's disks use it

	Net     network.Attachment `json:"net,omitzero"`
	SSH     *network.Port      `json:"ssh,omitempty"`
	Publish []network.Port     `json:"publish,omitempty"`
	VNC     netip.AddrPort     `json:"vnc,omitzero"`
	IP      netip.Addr         `json:"ip,omitzero"` // the address that the guest was seen to use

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
	Failed    Reason = "failed" // the start did not get the guest running
	Suspended Reason = "suspended"
	Unknown   Reason = "unknown"
)

// Exit is the end of a run.
type Exit struct {
	Reason Reason    `json:"reason"`
	At     time.Time `json:"at,omitzero"`
	Detail string    `json:"detail,omitempty"`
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

// ports lists the guest's relayed ports, in the order of their sockets.
func (r *Run) ports() []*network.Port {
	var ports []*network.Port
	if r.SSH != nil {
		ports = append(ports, r.SSH)
	}
	for i := range r.Publish {
		ports = append(ports, &r.Publish[i])
	}
	return ports
}

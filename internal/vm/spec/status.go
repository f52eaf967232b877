package spec

import (
	"strconv"
	"time"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vocab"
)

// State is what a VM is doing. It is observed, never recorded.
type State string

// The states.
const (
	Running   State = "running"
	Stopped   State = "stopped"
	Paused    State = "paused" // the host's disk is full
	Suspended State = "suspended"
	Broken    State = "broken" // its record cannot be read, or names a missing file
)

// Status is a VM as inspect shows it. Scripts rely on every field.
// The settings are those in force: while the VM runs, what waits for its next start is in Pending.
type Status struct {
	Name           string            `json:"name"`
	VMID           string            `json:"vmid"`
	State          State             `json:"state"`
	PID            int               `json:"pid"`
	Image          string            `json:"image"`
	ImageDigest    string            `json:"image_digest"`
	CPUs           int               `json:"cpus"`
	Memory         string            `json:"memory"` // MiB
	Storage        int64             `json:"storage"`
	Disk           string            `json:"disk"`
	DataDisks      []string          `json:"data_disks"`
	Layers         int               `json:"layers"` // of the system disk
	Installer      string            `json:"installer"`
	OpenCore       string            `json:"opencore"`
	OVMFCode       string            `json:"ovmf_code"`
	OVMFVars       string            `json:"ovmf_vars"`
	MAC            string            `json:"mac"`
	Model          string            `json:"model"`
	SMBIOS         opencore.Identity `json:"smbios"`
	NetMode        network.Mode      `json:"net_mode"`
	Tap            string            `json:"tap"`
	TapOwned       bool              `json:"tap_owned"`
	BridgeDev      string            `json:"bridge_dev"`
	CNINetwork     string            `json:"cni_network"`
	CNIConfDir     string            `json:"cni_conf_dir"`
	CNIBinDir      string            `json:"cni_bin_dir"`
	Netns          string            `json:"netns"`
	IP             string            `json:"ip"`
	Offline        bool              `json:"offline"`
	Egress         egress.Mode       `json:"egress"`
	Allow          []string          `json:"allow"`
	Deny           []string          `json:"deny"`
	Publish        []string          `json:"publish"`
	Mounts         []string          `json:"mounts"`
	VNC            int               `json:"vnc"` // the display; -1 when off
	VNCListen      string            `json:"vnc_listen"`
	SSHPort        int               `json:"ssh_port"`
	SSHListen      string            `json:"ssh_listen"`
	SSHUser        string            `json:"ssh_user"`
	Secrets        []vocab.Field     `json:"secrets"` // the secret settings that have a value
	Hugepages      bool              `json:"hugepages"`
	ExitOnReboot   bool              `json:"exit_on_reboot"`
	SSD            bool              `json:"ssd"`
	Suspendable    bool              `json:"suspendable"`
	Resolution     string            `json:"resolution"`
	ShowPicker     bool              `json:"show_picker"`
	BootArgs       string            `json:"boot_args"`
	Accel          Accel             `json:"accel"`
	Labels         LabelSet          `json:"labels"`
	DefaultEnv     Variables         `json:"default_env"`
	DefaultWorkdir string            `json:"default_workdir"`
	Pending        Change            `json:"pending"`
	Snapshots      []string          `json:"snapshots"`
	Unsynced       []string          `json:"unsynced_snapshots"` // those before which the guest did not write out its caches
	Created        time.Time         `json:"created"`
	Started        time.Time         `json:"started,omitzero"`
	LastExit       *supervisor.Exit  `json:"last_exit"`
	FailedStart    *FailedStart      `json:"failed_start"` // null unless the latest start failed
	Keeper         string            `json:"keeper,omitempty"`
	Error          string            `json:"error,omitempty"` // why it cannot be started
}

// FailedStart is why and when a start failed.
type FailedStart struct {
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

// Status returns a status that shows every setting of the spec, and nothing else yet.
func (s Spec) Status() Status {
	status := Status{Secrets: []vocab.Field{}}
	for _, setting := range all {
		setting.show(&status, &s)
	}
	return status
}

// MemoryMiB returns Memory, which is text for upstream's scripts, as a number.
func (s *Status) MemoryMiB() int64 {
	mib, _ := strconv.ParseInt(s.Memory, 10, 64) // it was printed from a number
	return mib
}

// ShutDownCleanly reports whether the VM's latest run ended because the guest shut down.
func (s *Status) ShutDownCleanly() bool {
	return s.LastExit != nil && s.LastExit.Reason == supervisor.Shutdown
}

func (s *Status) showSSHPort(port *network.Port) {
	if port != nil {
		s.SSHPort = int(port.Host)
		s.SSHListen = port.Addr.String()
	}
}

func (s *Status) showDataDisks(disks []DataDisk) {
	s.DataDisks = []string{}
	for _, disk := range disks {
		s.DataDisks = append(s.DataDisks, disk.Path)
	}
}

func (s *Status) showInstaller(path string) {
	if path != None {
		s.Installer = path
	}
}

package spec

import (
	"strconv"
	"time"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/lazy"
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
	Paused    State = "paused" // the host's disk is full, or a part of its image has not arrived
	Suspended State = "suspended"
	Broken    State = "broken" // its record cannot be read, or names a missing file
)

// Status is a VM as inspect shows it. Scripts rely on every field.
// The settings are those in force: while the VM runs, what waits for its next start is in Pending.
// A field without a jsonschema tag shows a setting as it was given, and the API describes it with that setting's help.
type Status struct {
	Name           string            `json:"name" jsonschema:"the VM's name"`
	VMID           string            `json:"vmid" jsonschema:"the VM's id, which no other VM ever has"`
	State          State             `json:"state" jsonschema:"what it is doing; paused means that the host's disk is full or that a part of a lazy image has not arrived, and broken that its record is unreadable or names a missing file"`
	PID            int               `json:"pid" jsonschema:"QEMU's process id; 0 unless QEMU runs"`
	Image          string            `json:"image" jsonschema:"the image that it was made from"`
	ImageDigest    string            `json:"image_digest" jsonschema:"the id of that image"`
	CPUs           int               `json:"cpus"`
	Memory         string            `json:"memory" jsonschema:"its memory in MiB, as a string of digits"`
	Storage        int64             `json:"storage" jsonschema:"the system disk's size as the guest sees it, in bytes"`
	Disk           string            `json:"disk" jsonschema:"the host's path of the system disk's top layer"`
	DataDisks      []string          `json:"data_disks" jsonschema:"the host's paths of the data disks' top layers"`
	Layers         int               `json:"layers" jsonschema:"how many layers the system disk has"`
	Installer      string            `json:"installer" jsonschema:"the host's path of the install media's top layer; empty without media"`
	OpenCore       string            `json:"opencore" jsonschema:"the host's path of its OpenCore loader, or none"`
	OVMFCode       string            `json:"ovmf_code" jsonschema:"the host's path of its UEFI firmware"`
	OVMFVars       string            `json:"ovmf_vars" jsonschema:"the host's path of its NVRAM's top layer"`
	MAC            string            `json:"mac" jsonschema:"the MAC address of the guest's NIC"`
	Model          string            `json:"model"`
	SMBIOS         opencore.Identity `json:"smbios" jsonschema:"the identity that the guest sees"`
	NetMode        network.Mode      `json:"net_mode"`
	Tap            string            `json:"tap" jsonschema:"its TAP device; empty in user mode"`
	TapOwned       bool              `json:"tap_owned" jsonschema:"cocoon-macos made that device, and removes it"`
	BridgeDev      string            `json:"bridge_dev"`
	CNINetwork     string            `json:"cni_network"`
	CNIConfDir     string            `json:"cni_conf_dir"`
	CNIBinDir      string            `json:"cni_bin_dir"`
	Netns          string            `json:"netns" jsonschema:"in cni mode, its network namespace"`
	IP             string            `json:"ip" jsonschema:"the address that a running guest was seen to use; empty until then"`
	Offline        bool              `json:"offline"`
	Egress         egress.Mode       `json:"egress"`
	Allow          []string          `json:"allow" jsonschema:"in user mode, the rules for what the guest may reach"`
	Deny           []string          `json:"deny" jsonschema:"in user mode, the rules for what the guest may not reach, even if another allows it"`
	Publish        []string          `json:"publish" jsonschema:"in user mode, the host ports that are relayed to the guest, each ADDR:HOST:GUEST[/udp]"`
	Mounts         []string          `json:"mounts" jsonschema:"in user mode, the host's folders that the guest shares, each HOST:GUEST[:ro]"`
	VNC            int               `json:"vnc" jsonschema:"the VNC display, on port 5900 plus this; -1 while VNC is off"`
	VNCListen      string            `json:"vnc_listen" jsonschema:"the address that VNC listens on; empty while it is off"`
	SSHPort        int               `json:"ssh_port" jsonschema:"the host port that is relayed to the guest's SSH; 0 if that is off, and for auto while the VM is stopped"`
	SSHListen      string            `json:"ssh_listen" jsonschema:"the address that this port listens on"`
	SSHUser        string            `json:"ssh_user"`
	Secrets        []vocab.Field     `json:"secrets" jsonschema:"the names of the secret settings that have a value, which is never shown"`
	Hugepages      bool              `json:"hugepages"`
	ExitOnReboot   bool              `json:"exit_on_reboot"`
	SSD            bool              `json:"ssd"`
	Suspendable    bool              `json:"suspendable"`
	Resolution     string            `json:"resolution"`
	ShowPicker     bool              `json:"show_picker"`
	BootArgs       string            `json:"boot_args"`
	Accel          Accel             `json:"accel" jsonschema:"the accelerator that it runs under, or while it is stopped its setting"`
	Labels         LabelSet          `json:"labels" jsonschema:"your own notes on the VM, by key"`
	DefaultEnv     Variables         `json:"default_env" jsonschema:"the variables that every command gets, by name"`
	DefaultWorkdir string            `json:"default_workdir"`
	Pending        Change            `json:"pending" jsonschema:"the settings that change at the next start, with their new values"`
	Snapshots      []string          `json:"snapshots" jsonschema:"the tags of its snapshots, oldest first"`
	Unsynced       []string          `json:"unsynced_snapshots" jsonschema:"the tags of the snapshots before which the guest did not write out its caches"`
	Created        time.Time         `json:"created" jsonschema:"when it was made"`
	Started        time.Time         `json:"started,omitzero" jsonschema:"when its QEMU started, while that runs"`
	LastExit       *supervisor.Exit  `json:"last_exit" jsonschema:"how its latest run ended; null before the first exit"`
	FailedStart    *FailedStart      `json:"failed_start" jsonschema:"why its latest start failed; null unless it did"`
	Download       *lazy.Progress    `json:"download,omitempty" jsonschema:"how far its image is, while that is still downloading"`
	Keeper         string            `json:"keeper,omitempty" jsonschema:"a note by the program that manages the VM, such as a Kubernetes node"`
	Error          string            `json:"error,omitempty" jsonschema:"why it cannot be started"`
}

// FailedStart is why and when a start failed.
type FailedStart struct {
	Reason string    `json:"reason" jsonschema:"the error's message"`
	At     time.Time `json:"at" jsonschema:"when the start failed"`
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

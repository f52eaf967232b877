// Package spec says what a VM is, as plain values with no I/O: its Spec, a Change to one, and its Status.
//
// Each setting is declared once, in settings.go. The CLI's flags, the API's fields, the OpenAPI
// document, inspect, set and clone are all derived from that table.
package spec

import (
	"slices"
	"strings"
	"sync"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
)

// None is the value for going without a loader, install media or published ports.
const None = "none"

// Spec holds the value of every setting of one VM.
type Spec struct {
	Config
	Secrets   Secrets
	Resources Resources
}

// Config holds the settings that a VM's record keeps as they are.
type Config struct {
	Hardware Hardware       `json:"hardware"`
	Accel    Accel          `json:"accel"`
	Net      network.Config `json:"net"`
	Offline  bool           `json:"offline,omitempty"`
	SSH      *network.Port  `json:"ssh,omitempty"`
	Publish  []network.Port `json:"publish,omitempty"`
	Egress   egress.Mode    `json:"egress,omitempty"` // empty is open
	Allow    []egress.Rule  `json:"allow,omitempty"`
	Deny     []egress.Rule  `json:"deny,omitempty"`
	Mounts   []mount.Mount  `json:"mounts,omitempty"`

	ExitOnReboot bool   `json:"exit_on_reboot,omitempty"`
	ShowPicker   bool   `json:"show_picker,omitempty"`
	BootArgs     string `json:"boot_args,omitempty"`

	Labels LabelSet `json:"labels,omitempty"`

	DefaultEnv     Variables `json:"default_env,omitempty"`
	DefaultWorkdir string    `json:"default_workdir,omitempty"`
}

// Hardware is what, beside the disks, must stay as it is under a running or suspended guest.
type Hardware struct {
	CPUs        int    `json:"cpus"`
	MemoryMiB   int64  `json:"memory_mib"`
	Hugepages   bool   `json:"hugepages,omitempty"`
	SSD         bool   `json:"ssd,omitempty"`
	Suspendable bool   `json:"suspendable,omitempty"`
	SMC         bool   `json:"smc,omitempty"` // set if the secrets have the SMC's key
	Resolution  string `json:"resolution,omitempty"`

	// These are made from the Resources when the VM is created.
	Identity opencore.Identity `json:"identity"`
	Loader   opencore.Loader   `json:"loader,omitempty"`   // none boots the disk directly
	Firmware layer.Name        `json:"firmware,omitempty"` // none is the distribution's
}

// Secrets holds the settings that are kept apart from the record.
type Secrets struct {
	User     string `json:"user"`
	Password string `json:"password"`
	Key      string `json:"key,omitempty"`
	SMCKey   string `json:"smc_key,omitempty"`
}

// Login returns the guest's login.
func (s Secrets) Login() guest.Login {
	login := guest.Login{User: s.User, Password: s.Password}
	if s.Key != "" {
		login.Key = []byte(s.Key)
	}
	return login
}

// Resources holds the settings from which disks, firmware and an identity are made.
// The record keeps what was made, and the values of a stored VM are read back from that.
type Resources struct {
	Storage   int64 // 0 is the image's size
	DataDisks []DataDisk
	Installer string
	Model     string
	OpenCore  string // empty is the installed loader
	OVMFCode  string // empty is the distribution's
	OVMFVars  string // empty is the distribution's
}

// Default returns the spec of a new VM for which no setting was given.
func Default() Spec {
	var s Spec
	for _, setting := range all {
		setting.reset(&s)
	}
	return s
}

// defaultTexts is made once, since every command builds the help of hundreds of flags as it starts.
var defaultTexts = sync.OnceValue(func() map[Setting]string {
	texts := map[Setting]string{}
	defaults := Default()
	for _, setting := range all {
		text := strings.Join(setting.Format(defaults), " ")
		if !slices.Contains([]string{"0", "false", None}, text) {
			texts[setting] = text
		}
	}
	return texts
})

// DefaultText returns a setting's default as help shows it, or "" if that is off or nothing.
func DefaultText(setting Setting) string { return defaultTexts()[setting] }

// ForClone returns what a clone of this VM starts from. It holds only what a setting's clone rule passes on.
func (s Spec) ForClone() Spec {
	var clone Spec
	for _, setting := range all {
		setting.inherit(&clone, &s)
	}
	return clone
}

// ChangeTo returns the settings whose value in other is not the one in s.
func (s Spec) ChangeTo(other Spec) Change {
	var change Change
	for _, setting := range all {
		if !setting.equal(&s, &other) {
			setting.copy(&change.values, &other)
			change.add(setting)
		}
	}
	return change
}

// StartedWith returns the spec as a QEMU has it that was started with an earlier config.
func (s Spec) StartedWith(earlier Config) Spec {
	old := Spec{Config: earlier}
	for _, setting := range all {
		if setting.Describe().When == AtNextStart {
			setting.copy(&s, &old)
		}
	}
	return s
}

// HasLoader reports whether the VM boots through OpenCore.
func (s Spec) HasLoader() bool { return s.Resources.OpenCore != None }

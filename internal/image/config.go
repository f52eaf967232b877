package image

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/size"
)

// MaxHistory is how many steps a config's history has at most. Older ones are dropped.
const MaxHistory = 1000

// Config is what an image says about itself. docs/formats.md specifies it.
//
// One from a registry is untrusted. It has no field for ports, mounts, network rules or host paths,
// and its defaults pass the same checks as a user's flags before a VM gets them.
type Config struct {
	Disk     digest.Digest `json:"disk"` // the top layer, so that the config's digest covers the whole image
	DiskSize int64         `json:"disk_size"`
	Built    time.Time     `json:"built_at"`

	Defaults Defaults           `json:"defaults"`
	Labels   map[string]string  `json:"labels,omitempty"`
	Password string             `json:"ssh_password,omitempty"`
	Identity *opencore.Identity `json:"identity,omitempty"`
	History  []Step             `json:"history,omitempty"` // oldest first
	Warm     *Warm              `json:"warm,omitempty"`
}

// Defaults are the settings that a VM gets from its image. A zero field says nothing.
type Defaults struct {
	CPUs        int               `json:"cpus,omitempty"`
	MemoryMiB   int64             `json:"memory_mib,omitempty"`
	SSD         bool              `json:"ssd,omitempty"`
	Suspendable bool              `json:"suspendable,omitempty"`
	Resolution  string            `json:"resolution,omitempty"`
	Model       string            `json:"model,omitempty"`
	BootArgs    string            `json:"boot_args,omitempty"`
	User        string            `json:"ssh_user,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Workdir     string            `json:"workdir,omitempty"`
}

// Step is one commit, or one instruction of a build.
type Step struct {
	At    time.Time     `json:"created_at,omitzero"`
	By    string        `json:"created_by"`
	Layer digest.Digest `json:"layer,omitempty"` // if the step ended with a new one
	Size  int64         `json:"size"`            // of that layer
}

// encode returns the bytes whose digest is the image's.
func (c Config) encode() ([]byte, error) {
	c.History = c.History[max(0, len(c.History)-MaxHistory):]
	data, err := json.Marshal(c)
	if int64(len(data)) > registry.MaxConfig {
		return nil, fault.Invalid.Errorf("the image's config would pass the limit of %s", size.Format(registry.MaxConfig))
	}
	return data, err
}

// parseConfig reads the config of an image with these layers. It ignores fields that it does not know.
func parseConfig(data []byte, layers layer.Stack) (*Config, error) {
	var config Config
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, fault.Invalid.Errorf("its config is not valid: %w", err)
	}
	if err := config.check(layers); err != nil {
		return nil, fault.Invalid.Errorf("its config is not valid: %w", err)
	}
	return &config, nil
}

func (c Config) check(layers layer.Stack) error {
	if top := layers.Top().Digest(); c.Disk != top {
		return fmt.Errorf("it describes the disk %.80q, not %s", c.Disk, top)
	}
	if len(c.History) > MaxHistory {
		return fmt.Errorf("its history has over %d steps", MaxHistory)
	}
	for _, step := range c.History {
		if step.Layer != "" && !isSHA256(step.Layer) {
			return fmt.Errorf("its history has %.80q where a SHA-256 digest belongs", step.Layer)
		}
	}
	// Go reads some times that it cannot write, and one of them would break every list of images.
	if _, err := json.Marshal(c); err != nil {
		return err
	}
	if c.Identity != nil {
		if err := c.Identity.Check(); err != nil {
			return err
		}
	}
	if c.Warm != nil {
		return c.Warm.check(c.Defaults)
	}
	return nil
}

func isSHA256(d digest.Digest) bool { return d.Validate() == nil && d.Algorithm() == digest.SHA256 }

// withConfig returns the image with the config in data, which may be nil for none.
func (i Image) withConfig(data []byte) (Image, error) {
	if data == nil {
		return i, nil
	}
	config, err := parseConfig(data, i.Layers)
	if err != nil {
		return Image{}, err
	}
	i.Config = config
	i.configJSON = string(data)
	i.configDigest = digest.FromBytes(data)
	return i, nil
}

package image

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
)

// MaxHistory is how many steps a config's history has at most. Older ones are dropped.
const MaxHistory = 1000

// Config is what an image says about itself. docs/formats.md specifies it.
//
// One from a registry is untrusted. It has no field for ports, mounts, network rules or host paths,
// and its defaults pass the same checks as a user's flags before a VM gets them.
type Config struct {
	Disk     digest.Digest `json:"disk" jsonschema:"the digest of the top layer, so that the config's digest covers the whole image"`
	DiskSize int64         `json:"disk_size" jsonschema:"the disk's size as the guest sees it, in bytes"`
	Built    time.Time     `json:"built_at" jsonschema:"when the image was committed or built"`

	Defaults Defaults           `json:"defaults" jsonschema:"the settings that a VM gets from the image, unless it is given its own"`
	Labels   map[string]string  `json:"labels,omitempty" jsonschema:"the author's notes on the image, by key"`
	Password string             `json:"ssh_password,omitempty" jsonschema:"the login's password; only the stored config has it, and it is never shown"`
	Identity *opencore.Identity `json:"identity,omitempty" jsonschema:"the identity that every VM from the image gets; without it each gets a new one"`
	History  []Step             `json:"history,omitempty" jsonschema:"the steps that made the image, oldest first"`
	Warm     *Warm              `json:"warm,omitempty" jsonschema:"the suspended guest that a warm image carries"`
}

// Defaults are the settings that a VM gets from its image. A zero field says nothing.
// The API describes a field without a jsonschema tag with the help of the setting of that name.
type Defaults struct {
	CPUs        int               `json:"cpus,omitempty" jsonschema:"the number of CPUs"`
	MemoryMiB   int64             `json:"memory_mib,omitempty" jsonschema:"the memory, in MiB"`
	SSD         bool              `json:"ssd,omitempty"`
	Suspendable bool              `json:"suspendable,omitempty"`
	Resolution  string            `json:"resolution,omitempty"`
	Model       string            `json:"model,omitempty"`
	BootArgs    string            `json:"boot_args,omitempty"`
	User        string            `json:"ssh_user,omitempty"`
	Env         map[string]string `json:"env,omitempty" jsonschema:"the variables that every command gets, by name"`
	Workdir     string            `json:"workdir,omitempty" jsonschema:"the guest's folder in which commands run"`
}

// Step is one commit, or one instruction of a build.
type Step struct {
	At    time.Time     `json:"created_at,omitzero" jsonschema:"when the step ended, if that is known"`
	By    string        `json:"created_by" jsonschema:"the Dockerfile's instruction, or commit"`
	Layer digest.Digest `json:"layer,omitempty" jsonschema:"the digest of the new layer, if the step ended with one"`
	Size  int64         `json:"size" jsonschema:"the length of that layer, in bytes; 0 without one"`
}

// parseConfig reads the config of an image with these layers. It ignores fields that it does not know.
func parseConfig(data []byte, layers layer.Stack) (config indexedConfig, err error) {
	err = json.Unmarshal(data, &config)
	if err == nil {
		err = config.check(layers)
	}
	if err == nil && len(config.Index) > 0 {
		err = checkIndex(config.Index, layers)
	}
	if err != nil {
		return config, fault.Invalid.Errorf("its config is not valid: %w", err)
	}
	return config, nil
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
	i.Config = &config.Config
	if len(config.Index) > 0 {
		i.index = config.Index
		i.indexedJSON = data
		i.indexedDigest = digest.FromBytes(data)
		if data, err = json.Marshal(i.Config); err != nil {
			return Image{}, err
		}
	}
	i.configJSON = string(data)
	i.configDigest = digest.FromBytes(data)
	return i, nil
}

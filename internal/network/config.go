// Package network connects VMs to the host's networks: a user's TAP, a bridge, or CNI.
// It also hands out and learns the guest's address. docs/networks.md describes the modes.
package network

import (
	"cmp"
	"strings"

	"cocoon-macos/internal/fault"
)

// Mode is a way to connect a VM.
type Mode string

// The modes.
const (
	User   Mode = "user"   // QEMU's own NAT; nothing is made on the host
	Tap    Mode = "tap"    // a TAP that belongs to the user
	Bridge Mode = "bridge" // our TAP on the user's bridge
	CNI    Mode = "cni"    // our namespace, connected by CNI plugins
)

// Config is the network that a VM asks for. What belongs to the host is kept by name.
type Config struct {
	Mode       Mode   `json:"mode"`
	Tap        string `json:"tap,omitempty"`
	Bridge     string `json:"bridge,omitempty"`
	CNIConfDir string `json:"cni_conf_dir,omitempty"`
	CNIBinDir  string `json:"cni_bin_dir,omitempty"` // a list, like PATH
	CNINetwork string `json:"cni_network,omitempty"`
}

// Check reports what would keep Attach from working, and makes nothing. The result
// has its defaults filled in, so that it means the same network later and elsewhere.
func (c Config) Check() (Config, error) {
	c.Mode = cmp.Or(c.Mode, User)
	if err := c.checkFlags(); err != nil {
		return c, err
	}
	if err := checkPrivilege(c.Mode); err != nil {
		return c, err
	}
	switch c.Mode {
	case Tap:
		return c, checkTap(c.Tap)
	case Bridge:
		return c, checkBridge(c.Bridge)
	case CNI:
		pinned, _, err := c.loadCNI()
		return pinned, err
	default:
		return c, nil
	}
}

func (c Config) checkFlags() error {
	if c.Mode != User && c.Mode != Tap && c.Mode != Bridge && c.Mode != CNI {
		return fault.Invalid.Errorf("--net %q is not a network mode; use user, tap, bridge or cni", c.Mode)
	}
	for _, flag := range []struct {
		name, value string
		mode        Mode
	}{
		{"tap", c.Tap, Tap},
		{"bridge", c.Bridge, Bridge},
		{"cni-conf-dir", c.CNIConfDir, CNI},
		{"cni-bin-dir", c.CNIBinDir, CNI},
		{"cni-network", c.CNINetwork, CNI},
	} {
		if flag.value != "" && flag.mode != c.Mode {
			return fault.Invalid.Errorf("--%s has no use with --net %s; pass --net %s or leave it out", flag.name, c.Mode, flag.mode)
		}
	}
	if c.Mode == Tap || c.Mode == Bridge {
		return checkDeviceName(c.Mode, cmp.Or(c.Tap, c.Bridge))
	}
	return nil
}

func checkDeviceName(mode Mode, name string) error {
	const longest = 15
	if name == "" {
		return fault.Invalid.Errorf("--net %s needs a device; name it with --%[1]s", mode)
	}
	if len(name) > longest || strings.ContainsAny(name, "/: \t\r\n\x00") {
		return fault.Invalid.Errorf("--%s %q is not a device name, which has at most %d bytes and no slash, colon or space", mode, name, longest)
	}
	return nil
}

// Package network connects VMs to the host's networks: a user's TAP, a bridge, or CNI.
// It also hands out and learns the guest's address. docs/networks.md describes the modes.
package network

import (
	"cmp"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// Mode is a way to connect a VM.
type Mode string

// The modes.
const (
	User   Mode = "user"   // behind package usernet; nothing is made on the host
	Tap    Mode = "tap"    // a TAP that belongs to the user
	Bridge Mode = "bridge" // our TAP on the user's bridge
	CNI    Mode = "cni"    // our namespace, connected by CNI plugins
)

// The network's settings, as messages name them.
const (
	modeField       vocab.Field = "net"
	tapField        vocab.Field = "tap"
	bridgeField     vocab.Field = "bridge"
	cniConfDirField vocab.Field = "cni_conf_dir"
	cniBinDirField  vocab.Field = "cni_bin_dir"
	cniNetworkField vocab.Field = "cni_network"
	publishField    vocab.Field = "publish"
	sshPortField    vocab.Field = "ssh_port"
)

// argument returns the setting that chooses the mode, for a message.
func (m Mode) argument() vocab.Argument { return modeField.Is(string(m)) }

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
	if err := c.checkSettings(); err != nil {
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

// checkSettings checks that the settings fit the mode, without looking at the host.
func (c Config) checkSettings() error {
	if c.Mode != User && c.Mode != Tap && c.Mode != Bridge && c.Mode != CNI {
		return fault.Invalid.Errorf("%s %q is not a network mode; use user, tap, bridge or cni", modeField, c.Mode)
	}
	for _, setting := range []struct {
		field vocab.Field
		value string
		mode  Mode
	}{
		{tapField, c.Tap, Tap},
		{bridgeField, c.Bridge, Bridge},
		{cniConfDirField, c.CNIConfDir, CNI},
		{cniBinDirField, c.CNIBinDir, CNI},
		{cniNetworkField, c.CNINetwork, CNI},
	} {
		if setting.value != "" && setting.mode != c.Mode {
			return fault.Invalid.Errorf("%s has no use with %s; pass %s or leave it out", setting.field, c.Mode.argument(), setting.mode.argument())
		}
	}
	switch c.Mode {
	case Tap:
		return checkDeviceName(Tap, tapField, c.Tap)
	case Bridge:
		return checkDeviceName(Bridge, bridgeField, c.Bridge)
	default:
		return nil
	}
}

func checkDeviceName(mode Mode, field vocab.Field, name string) error {
	const longest = 15
	if name == "" {
		return vocab.About(field, fault.Invalid.Errorf("%s needs a device; name it with %s", mode.argument(), field))
	}
	if len(name) > longest || strings.ContainsAny(name, "/: \t\r\n\x00") {
		return fault.Invalid.Errorf("%s %q is not a device name, which has at most %d bytes and no slash, colon or space", field, name, longest)
	}
	return nil
}

package spec

import (
	"math"
	"net/netip"
	"strings"
	"time"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vocab"
)

// DefaultWaitTimeout is how long a guest gets to answer, unless the caller says.
// A first boot under nested KVM can take over 12 minutes.
const DefaultWaitTimeout = 30 * time.Minute

// DefaultQueueTimeout is how long a start waits for a place on the host, unless the caller says.
const DefaultQueueTimeout = 24 * time.Hour

// Start holds the options of one start. None of them is saved.
// It reaches the finisher of a restore as JSON, so its field names must stay.
type Start struct {
	VNC        *VNC
	Accel      Accel // in place of the VM's own
	ShowPicker bool
	BootArgs   string // in place of the VM's own

	Wait        bool // return only once a login works
	WaitTimeout time.Duration
	// MustRefresh fails the start of a resumed guest that keeps its old clock and entropy, which is otherwise a warning.
	MustRefresh bool `json:",omitempty"`

	// Queue waits for a place when the host is at its limits, where the start would otherwise be refused.
	Queue        bool          `json:",omitempty"`
	QueueTimeout time.Duration `json:",omitempty"` // DefaultQueueTimeout if 0
}

// Check reports whether a VM in this network mode, with or without a loader, can start so.
func (o Start) Check(mode network.Mode, hasLoader bool) error {
	if _, err := o.VNC.Address(mode); err != nil {
		return err
	}
	if o.Accel != "" {
		if err := o.Accel.Check(); err != nil {
			return err
		}
	}
	if !hasLoader && (o.ShowPicker || o.BootArgs != "") {
		return errNoLoader()
	}
	return checkBootArgs(o.BootArgs)
}

const (
	// VNCBasePort is the port of display 0.
	VNCBasePort    = 5900
	maxVNCDisplay  = math.MaxUint16 - VNCBasePort
	maxVNCPassword = 8

	vncPasswordField vocab.Field = "vnc_password"
	vncListenField   vocab.Field = "vnc_listen"
)

// VNC opens a VM's screen for one start.
type VNC struct {
	Display  int
	Password string
	Listen   string // an address; the default depends on the network mode
}

// Address checks the settings and returns where to listen: nowhere, if v is nil.
func (v *VNC) Address(mode network.Mode) (netip.AddrPort, error) {
	var nowhere netip.AddrPort
	if v == nil {
		return nowhere, nil
	}
	addr, err := v.listenAddr(mode)
	port := VNCBasePort + v.Display
	onlyLoopback := vncListenField.Is("127.0.0.1")
	switch {
	case err != nil:
		return nowhere, fault.Invalid.Errorf("%s %q is not an IP address, such as 127.0.0.1 or 0.0.0.0", vncListenField, v.Listen)
	case v.Display < 0 || v.Display > maxVNCDisplay:
		return nowhere, fault.Invalid.Errorf("the VNC display must be from 0 to %d (its port is %d plus the display), not %d", maxVNCDisplay, VNCBasePort, v.Display)
	case len(v.Password) > maxVNCPassword:
		return nowhere, fault.Invalid.Errorf("the VNC password has %d bytes, and the protocol takes at most %d", len(v.Password), maxVNCPassword)
	case !utf8.ValidString(v.Password) || strings.ContainsRune(v.Password, 0):
		return nowhere, fault.Invalid.Errorf("the VNC password must be text")
	case v.Password == "" && addr.IsUnspecified():
		return nowhere, fault.Invalid.Errorf("VNC port %d would be open on all interfaces; give %s, or %s", port, vncPasswordField, onlyLoopback)
	case v.Password == "" && !addr.IsLoopback():
		return nowhere, fault.Invalid.Errorf("VNC port %d would be open on all interfaces that reach %s; give %s, or %s", port, addr, vncPasswordField, onlyLoopback)
	}
	return netip.AddrPortFrom(addr, uint16(port)), nil
}

func (v *VNC) listenAddr(mode network.Mode) (netip.Addr, error) {
	switch {
	case v.Listen == "" && mode == network.CNI:
		return netip.IPv4Unspecified(), nil
	case v.Listen == "" || v.Listen == "localhost":
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	addr, err := netip.ParseAddr(strings.Trim(v.Listen, "[]"))
	return addr.Unmap(), err
}

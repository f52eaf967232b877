package vm

import (
	"log/slog"
	"math"
	"net/netip"
	"strings"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
)

const (
	// VNCBasePort is the port of display 0.
	VNCBasePort    = 5900
	maxVNCPassword = 8
)

// VNC opens a VM's screen for one start.
type VNC struct {
	Display  int
	Password string
	Listen   string // an address; the default depends on the network mode
}

// address checks the settings and returns where to listen: nowhere, if v is nil.
func (v *VNC) address(mode network.Mode) (netip.AddrPort, error) {
	var nowhere netip.AddrPort
	if v == nil {
		return nowhere, nil
	}
	addr, err := v.listenAddr(mode)
	switch {
	case err != nil:
		return nowhere, fault.Invalid.Errorf("--vnc-listen %q is not an IP address, such as 127.0.0.1 or 0.0.0.0", v.Listen)
	case v.Display < 0 || v.Display > math.MaxUint16-VNCBasePort:
		return nowhere, fault.Invalid.Errorf("the VNC display must be from 0 to %d (its port is %d plus the display), not %d", math.MaxUint16-VNCBasePort, VNCBasePort, v.Display)
	case len(v.Password) > maxVNCPassword:
		return nowhere, fault.Invalid.Errorf("the VNC password has %d bytes, and the protocol takes at most %d", len(v.Password), maxVNCPassword)
	case !utf8.ValidString(v.Password) || strings.ContainsRune(v.Password, 0):
		return nowhere, fault.Invalid.Errorf("the VNC password must be text")
	case v.Password == "" && addr.IsUnspecified():
		return nowhere, fault.Invalid.Errorf("VNC port %d would be open on all interfaces; give --vnc-password, or --vnc-listen 127.0.0.1", VNCBasePort+v.Display)
	case v.Password == "" && !addr.IsLoopback():
		return nowhere, fault.Invalid.Errorf("VNC port %d would be open on all interfaces that reach %s; give --vnc-password, or --vnc-listen 127.0.0.1", VNCBasePort+v.Display, addr)
	}
	return netip.AddrPortFrom(addr, uint16(VNCBasePort+v.Display)), nil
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

func warnUnsavedVNC(vnc *VNC) {
	if vnc != nil {
		slog.Warn("VNC settings are not saved; give them to `vm start`")
	}
}

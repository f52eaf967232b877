package vm

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

// Console says how to reach a VM's screen and shell.
type Console struct {
	VNC string `json:"vnc"` // an address with its port, or "" when off
	SSH string `json:"ssh"` // a command, or "" when off
}

// Console returns the VM's open doors. It opens none.
func (m *Manager) Console(name string) (Console, error) {
	info, err := m.Inspect(name)
	if err != nil {
		return Console{}, err
	}
	var console Console
	if info.VNC >= 0 {
		console.VNC = net.JoinHostPort(info.VNCListen, strconv.Itoa(VNCBasePort+info.VNC))
	}
	if info.SSHPort == 0 && info.IP == "" {
		return console, nil
	}
	secrets, err := m.readSecrets(name)
	if err != nil {
		return Console{}, err
	}
	if info.SSHPort == 0 {
		console.SSH = fmt.Sprintf("ssh %s@%s", secrets.User, info.IP)
		return console, nil
	}
	host := info.SSHListen
	if addr, _ := netip.ParseAddr(host); addr.IsUnspecified() || host == "127.0.0.1" {
		host = "localhost"
	}
	console.SSH = fmt.Sprintf("ssh -p %d %s@%s", info.SSHPort, secrets.User, host)
	return console, nil
}

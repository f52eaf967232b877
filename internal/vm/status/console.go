package status

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Console says how to reach a VM's screen and shell.
type Console struct {
	VNC string `json:"vnc" jsonschema:"the VNC address with its port; empty while VNC is off"`
	SSH string `json:"ssh" jsonschema:"an ssh command that logs in from the host; empty while the guest has no SSH port or address"`
}

// ConsoleOf returns the ways into a VM that are open. It opens none.
func ConsoleOf(ctx context.Context, s *store.Store, name string) (Console, error) {
	status, err := Inspect(ctx, s, name)
	if err != nil {
		return Console{}, err
	}
	var console Console
	if status.VNC >= 0 {
		console.VNC = net.JoinHostPort(status.VNCListen, strconv.Itoa(spec.VNCBasePort+status.VNC))
	}
	if status.SSHPort == 0 && status.IP == "" {
		return console, nil
	}
	secrets, err := s.Secrets(name)
	if err != nil {
		return Console{}, err
	}
	if status.SSHPort == 0 {
		console.SSH = fmt.Sprintf("ssh %s@%s", secrets.User, status.IP)
		return console, nil
	}
	host := status.SSHListen
	if addr, _ := netip.ParseAddr(host); addr.IsUnspecified() || host == "127.0.0.1" {
		host = "localhost"
	}
	console.SSH = fmt.Sprintf("ssh -p %d %s@%s", status.SSHPort, secrets.User, host)
	return console, nil
}

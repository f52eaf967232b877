package vm

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"unicode"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/state"
)

// ProxyCommand is the hidden `vm` command that joins its standard streams to DialSSH.
const ProxyCommand = "ssh-proxy"

// SSHConfig returns a block for ssh_config with which OpenSSH reaches the VM by its
// name, whenever it runs. It holds no address, so it lasts through restarts.
func (m *Manager) SSHConfig(name string) (string, error) {
	if _, err := m.read(name); err != nil {
		return "", err
	}
	login, err := m.shareKey(name)
	if err != nil {
		return "", err
	}
	// OpenSSH has no escape for either.
	if all := m.Executable + m.Dir.Root(); strings.ContainsFunc(all, unicode.IsControl) || strings.Contains(all, "${") {
		return "", fault.Invalid.Errorf("ssh_config cannot hold a path with ${ or a control character; use another --state-dir, or vm ssh")
	}
	folder, expandable := m.Dir.Machine(name), strings.NewReplacer("%", "%%").Replace
	options := []string{
		"Host " + name,
		"User " + configWord(login.User),
		"ProxyCommand " + expandable(fmt.Sprintf("%s --state-dir %s vm %s %s", guest.Quote(m.Executable), guest.Quote(m.Dir.Root()), ProxyCommand, name)),
		"UserKnownHostsFile " + expandable(configWord(folder.Path(state.HostKey))),
		"StrictHostKeyChecking accept-new",
		"UpdateHostKeys no",
	}
	if login.Key != nil {
		options = append(options, "IdentityFile "+expandable(configWord(folder.Path(state.LoginKey))), "IdentitiesOnly yes")
	}
	return strings.Join(options, "\n  ") + "\n", nil
}

func configWord(text string) string {
	if !strings.ContainsAny(text, ` "'\#=`) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// shareKey returns the VM's login, and keeps its key, if it has one, in a file for OpenSSH.
func (m *Manager) shareKey(name string) (guest.Login, error) {
	secrets, err := m.readSecrets(name)
	login := secrets.login()
	if err != nil || login.Key == nil {
		return login, err
	}
	file, key := m.Dir.Machine(name).Path(state.LoginKey), guest.PlainKey(login.Key)
	if old, _ := os.ReadFile(file); bytes.Equal(old, key) {
		return login, nil
	}
	return login, m.Dir.WriteFile(file, key)
}

// DialSSH connects to a running guest's sshd, once that answers.
func (m *Manager) DialSSH(ctx context.Context, name string) (net.Conn, error) {
	conn, err := reach(ctx, m, name, guest.Login{}, guest.Reach)
	if err != nil {
		return nil, err
	}
	// The key may have changed since the block was printed, or the VM been made anew.
	if _, err := m.shareKey(name); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

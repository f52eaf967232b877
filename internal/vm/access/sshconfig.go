package access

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
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// ProxyCommand is the hidden `vm` command that joins its standard streams to DialSSH.
const ProxyCommand = "ssh-proxy"

// SSHConfig returns a block for ssh_config with which OpenSSH reaches the VM by its
// name, whenever it runs. It holds no address, so it lasts through restarts.
func SSHConfig(s *store.Store, name string) (string, error) {
	if _, err := s.Read(name); err != nil {
		return "", err
	}
	login, err := writeLoginKey(s, name)
	if err != nil {
		return "", err
	}
	// OpenSSH has no escape for either.
	if all := s.Executable + s.Dir.Root(); strings.ContainsFunc(all, unicode.IsControl) || strings.Contains(all, "${") {
		return "", fault.Invalid.Errorf("ssh_config cannot hold a path with ${ or a control character; use another %s, or %s", state.DirField, vocab.Shell)
	}
	folder := s.Dir.Machine(name)
	escapePercent := strings.NewReplacer("%", "%%").Replace
	options := []string{
		"Host " + name,
		"User " + configWord(login.User),
		"ProxyCommand " + escapePercent(fmt.Sprintf("%s --state-dir %s vm %s %s", guest.Quote(s.Executable), guest.Quote(s.Dir.Root()), ProxyCommand, name)),
		"UserKnownHostsFile " + escapePercent(configWord(folder.Path(state.HostKey))),
		"StrictHostKeyChecking accept-new",
		"UpdateHostKeys no",
	}
	if login.Key != nil {
		options = append(options, "IdentityFile "+escapePercent(configWord(folder.Path(state.LoginKey))), "IdentitiesOnly yes")
	}
	return strings.Join(options, "\n  ") + "\n", nil
}

func configWord(text string) string {
	if !strings.ContainsAny(text, ` "'\#=`) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// writeLoginKey returns the VM's login, and keeps its key and certificate, if it has them, in files for OpenSSH.
func writeLoginKey(s *store.Store, name string) (guest.Login, error) {
	secrets, err := s.Secrets(name)
	login := secrets.Login()
	if err != nil || login.Key == nil {
		return login, err
	}
	folder := s.Dir.Machine(name)
	key, certificate := guest.KeyFiles(login.Key)
	if err := keepFile(s, folder.Path(state.LoginKey), key); err != nil {
		return login, err
	}
	return login, keepFile(s, folder.Path(state.Certificate), certificate)
}

// keepFile gives a file this content, or removes it if there is none. It writes nothing if that is so already.
func keepFile(s *store.Store, path string, content []byte) error {
	old, _ := os.ReadFile(path) // a missing file has no content
	switch {
	case bytes.Equal(old, content):
		return nil
	case content == nil:
		return state.Remove(path)
	}
	return s.Dir.WriteFile(path, content)
}

// DialSSH connects to a running guest's sshd, once that answers.
func DialSSH(ctx context.Context, s *store.Store, name string) (net.Conn, error) {
	conn, err := openWhenBooted(ctx, s, name, guest.Login{}, guest.WaitForBanner)
	if err != nil {
		return nil, err
	}
	// The key may have changed since the block was printed, or the VM been made anew.
	if _, err := writeLoginKey(s, name); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

var errHostKey = errors.New("the guest's SSH host key has changed")

// pin is a VM's own known_hosts file, which OpenSSH shares. Its modification
// time is that of the last login, which tells a booted guest from a booting one.
type pin struct {
	path string
	keys []ssh.PublicKey
	used time.Time
}

func readPin(path string) (pin, error) {
	p := pin{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return p, nil
	}
	if err != nil {
		return p, err
	}
	for line := range bytes.Lines(data) {
		if _, _, key, _, _, err := ssh.ParseKnownHosts(line); err == nil {
			p.keys = append(p.keys, key)
		}
	}
	if info, err := os.Stat(path); err == nil {
		p.used = info.ModTime()
	}
	return p, nil
}

// algorithms puts the kinds of the pinned keys first, so that the guest shows one of them.
func (p pin) algorithms() []string {
	var first []string
	for _, key := range p.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			first = append(first, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			first = append(first, key.Type())
		}
	}
	return append(first, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
}

func (p pin) check(key ssh.PublicKey) error {
	same := func(pinned ssh.PublicKey) bool { return bytes.Equal(pinned.Marshal(), key.Marshal()) }
	if len(p.keys) == 0 || slices.ContainsFunc(p.keys, same) {
		return nil
	}
	return fmt.Errorf("%w; if you replaced it or reinstalled the guest, delete %s", errHostKey, p.path)
}

// noteLogin pins the key if there was none. It waits for a login to work, because
// a first boot may make new keys before it lets anyone in.
func (p pin) noteLogin(key ssh.PublicKey) error {
	if p.path == "" {
		return nil
	}
	if len(p.keys) > 0 {
		return os.Chtimes(p.path, time.Time{}, time.Now())
	}
	file, err := os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// One appended write: two first logins leave two equal lines, and never half of one.
	_, err = fmt.Fprintf(file, "* %s", ssh.MarshalAuthorizedKey(key))
	return errors.Join(err, file.Close())
}

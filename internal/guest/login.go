// Package guest does work inside a running guest and installs nothing there.
// Commands and files go over SSH; the keyboard and the pointer go through QEMU.
package guest

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/userfile"
	"cocoon-macos/internal/vocab"
)

// The settings of a login, as messages name them.
const (
	userField     vocab.Field = "ssh_user"
	passwordField vocab.Field = "ssh_password"
	keyField      vocab.Field = "ssh_key"
)

// Login is an account in the guest. The password also answers sudo.
type Login struct {
	User     string
	Password string
	Key      []byte // a private key in PEM form, tried before the password
}

// Or returns the login with its empty parts taken from other.
func (l Login) Or(other Login) Login {
	l.User = cmp.Or(l.User, other.User)
	l.Password = cmp.Or(l.Password, other.Password)
	if len(l.Key) == 0 {
		l.Key = other.Key
	}
	return l
}

// Check reports whether the login can be tried at all.
func (l Login) Check() error {
	_, err := l.methods()
	return err
}

func (l Login) methods() ([]ssh.AuthMethod, error) {
	switch {
	case l.User == "":
		return nil, fault.Invalid.Errorf("the guest's user name is empty; give one with %s", userField)
	case strings.ContainsFunc(l.User, unicode.IsControl):
		return nil, fault.Invalid.Errorf("the user name %q holds a control character; check %s", l.User, userField)
	case strings.ContainsFunc(l.Password, unicode.IsControl):
		return nil, fault.Invalid.Errorf("the guest's password holds a line break or another control character; check %s", passwordField)
	}
	methods := []ssh.AuthMethod{ssh.Password(l.Password), ssh.KeyboardInteractive(l.answer)}
	if len(l.Key) == 0 {
		return methods, nil
	}
	signer, err := parseKey(l.Key)
	if err != nil {
		return nil, err
	}
	return append([]ssh.AuthMethod{ssh.PublicKeys(signer)}, methods...), nil
}

func (l Login) needsSudo(asRoot bool) bool { return asRoot && l.User != "root" }

// answer gives the password to each hidden prompt of a keyboard-interactive login.
func (l Login) answer(_, _ string, questions []string, echoed []bool) ([]string, error) {
	answers := make([]string, len(questions))
	for i := range answers {
		if !echoed[i] {
			answers[i] = l.Password
		}
	}
	return answers, nil
}

// ReadKey returns the content of a key file, for Login.Key. No file means no key.
func ReadKey(ctx context.Context, path string) ([]byte, error) {
	const maxKey = 64 << 10
	if path == "" {
		return nil, nil
	}
	key, err := userfile.Read(ctx, path, maxKey)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", keyField, err)
	}
	if len(key) == 0 {
		return nil, fault.Invalid.Errorf("%s: %s is empty", keyField, path)
	}
	return PlainKey(key), nil
}

// PlainKey returns the key without a byte order mark or CR LF, which OpenSSH rejects.
// A key is the content of a saved file however it arrives, and so is one in a VM's record.
func PlainKey(key []byte) []byte { return []byte(strings.TrimSpace(plaintext.Lines(key)) + "\n") }

func parseKey(key []byte) (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(PlainKey(key))
	if err == nil {
		return signer, nil
	}
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fault.Invalid.Errorf("the SSH key has a passphrase; give %s a key without one", keyField)
	}
	if _, _, _, _, publicErr := ssh.ParseAuthorizedKey(key); publicErr == nil {
		return nil, fault.Invalid.Errorf("the SSH key is a public key; give %s the private one, without .pub", keyField)
	}
	return nil, fault.Invalid.Errorf("the SSH key cannot be read (%w); give %s a private key as ssh-keygen writes it", err, keyField)
}

// Package guest does work inside a running guest and installs nothing there.
// Commands and files go over SSH; the keyboard and the pointer go through QEMU.
package guest

import (
	"cmp"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/fault"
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
	Key      []byte // a private key in PEM form and then any certificate for it, tried before the password

	SecondPassword string // tried if Password is refused; none if empty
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
	_, err := l.methods(func(string) {})
	return err
}

// passwords returns the passwords in the order in which they are tried.
func (l Login) passwords() []string {
	if l.SecondPassword == "" || l.SecondPassword == l.Password {
		return []string{l.Password}
	}
	return []string{l.Password, l.SecondPassword}
}

// preferring returns the login with one of its passwords as the first.
func (l Login) preferring(password string) Login {
	if password != "" && password == l.SecondPassword {
		l.Password, l.SecondPassword = l.SecondPassword, l.Password
	}
	return l
}

// methods returns the ways to log in. They call sent with each password that they send.
// All go over one connection, since OpenSSH 9.8 and later blocks an address whose connections fail to log in.
func (l Login) methods(sent func(password string)) ([]ssh.AuthMethod, error) {
	switch {
	case l.User == "":
		return nil, fault.Invalid.Errorf("the guest's user name is empty; give one with %s", userField)
	case strings.ContainsFunc(l.User, unicode.IsControl):
		return nil, fault.Invalid.Errorf("the user name %q holds a control character; check %s", l.User, userField)
	case strings.ContainsFunc(l.Password+l.SecondPassword, unicode.IsControl):
		return nil, fault.Invalid.Errorf("the guest's password holds a line break or another control character; check %s", passwordField)
	}
	tries := len(l.passwords())
	nextPassword := l.inTurn(sent)
	methods := []ssh.AuthMethod{
		ssh.RetryableAuthMethod(ssh.PasswordCallback(func() (string, error) { return nextPassword(), nil }), tries),
		ssh.RetryableAuthMethod(answering(l.inTurn(sent)), tries),
	}
	if len(l.Key) == 0 {
		return methods, nil
	}
	signers, err := keySigners(l.Key)
	if err != nil {
		return nil, err
	}
	return append([]ssh.AuthMethod{ssh.PublicKeys(signers...)}, methods...), nil
}

func (l Login) needsSudo(asRoot bool) bool { return asRoot && l.User != "root" }

// inTurn returns a function that gives each password once, and then the last one again.
func (l Login) inTurn(sent func(password string)) func() string {
	remaining := l.passwords()
	return func() string {
		password := remaining[0]
		if len(remaining) > 1 {
			remaining = remaining[1:]
		}
		sent(password)
		return password
	}
}

// answering gives a password to each hidden prompt of a keyboard-interactive login.
func answering(nextPassword func() string) ssh.KeyboardInteractiveChallenge {
	return func(_, _ string, questions []string, echoed []bool) ([]string, error) {
		answers := make([]string, len(questions))
		for i := range answers {
			if !echoed[i] {
				answers[i] = nextPassword()
			}
		}
		return answers, nil
	}
}

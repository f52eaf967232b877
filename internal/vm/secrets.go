package vm

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/state"
)

const (
	secretsVersion = 1
	// The login of the published images.
	defaultUser, defaultPassword = "cocoon", "cocoon"
	smcKeyLength                 = 64
)

type secrets struct {
	Version  int    `json:"version"`
	User     string `json:"user"`
	Password string `json:"password"`
	Key      string `json:"key,omitempty"`
	SMCKey   string `json:"smc_key,omitempty"`

	Pending *pendingSecrets `json:"pending,omitempty"`
}

// pendingSecrets count once the record names their change. So one write of the record
// changes the login and every other setting together.
type pendingSecrets struct {
	Change  string  `json:"change"`
	Secrets secrets `json:"secrets"`
}

// current returns those that count for a VM with this record.
func (s secrets) current(r Record) secrets {
	if s.Pending != nil && s.Pending.Change == r.LoginChange {
		s = s.Pending.Secrets
	}
	s.Pending = nil
	return s
}

func (m *Manager) storedSecrets(name string) (secrets, error) {
	s, err := state.ReadRecord[secrets](m.Dir.Machine(name).Path(state.Secrets), secretsVersion)
	if err != nil {
		return s, fmt.Errorf("cannot read the login of vm %q: %w", name, err)
	}
	return s, nil
}

func (m *Manager) readSecrets(name string) (secrets, error) {
	s, err := m.storedSecrets(name)
	if err != nil || s.Pending == nil {
		return s, err
	}
	record, err := m.peek(name)
	return s.current(record), err
}

func (m *Manager) writeSecrets(name string, s secrets) error {
	s.Version = secretsVersion
	return state.WriteRecord(m.Dir, m.Dir.Machine(name).Path(state.Secrets), s)
}

// tidySecrets drops the login that does not count, if there are two.
func (h *held) tidySecrets() {
	s, err := h.m.storedSecrets(h.Name)
	if err != nil || s.Pending == nil {
		return
	}
	if err := h.m.writeSecrets(h.Name, s.current(h.Record)); err != nil {
		slog.Warn(fmt.Sprintf("a login that vm %q does not use stays in its secrets: %v", h.Name, err))
	}
}

// with returns the secrets with the parts of the login that override sets.
func (s secrets) with(override guest.Login) secrets {
	s.User, s.Password = cmp.Or(override.User, s.User), cmp.Or(override.Password, s.Password)
	s.Key = cmp.Or(string(override.Key), s.Key)
	return s
}

func (s secrets) login() guest.Login {
	login := guest.Login{User: s.User, Password: s.Password}
	if s.Key != "" {
		login.Key = []byte(s.Key)
	}
	return login
}

func (s secrets) check() error {
	odd := strings.ContainsFunc(s.SMCKey, func(r rune) bool { return r < ' ' || r > '~' || r == '"' })
	if s.SMCKey != "" && (len(s.SMCKey) != smcKeyLength || odd) {
		return fault.Invalid.Errorf("the SMC key (--osk) must be %d plain characters, without quotes", smcKeyLength)
	}
	return s.login().Check()
}

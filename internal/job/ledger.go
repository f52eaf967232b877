package job

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"cocoon-macos/internal/state"
)

// ErrLedgerOpen is OpenLedger's answer while another process has the ledger open.
var ErrLedgerOpen = state.ErrBusy

// Ledger lists the names that a CI runner may have registered with its service, so that its next start
// can remove what a kill has left there. One process at a time has it open.
type Ledger struct {
	folder string
	lock   *state.Lock
}

// OpenLedger makes the ledger with this key if it is missing, and locks it.
func OpenLedger(dir state.Dir, key string) (*Ledger, error) {
	if err := dir.Init(); err != nil {
		return nil, err
	}
	l := &Ledger{folder: filepath.Join(dir.Runners(), key)}
	if err := os.MkdirAll(l.namesFolder(), 0o700); err != nil {
		return nil, err
	}
	lock, err := dir.TryLock("runner-" + key)
	if err != nil {
		return nil, err
	}
	l.lock = lock
	return l, nil
}

func (l *Ledger) namesFolder() string { return filepath.Join(l.folder, "registered") }

// CacheFolder is for files that the runner can fetch again. It need not exist.
func (l *Ledger) CacheFolder() string { return filepath.Join(l.folder, "cache") }

// Close releases the lock.
func (l *Ledger) Close() { l.lock.Unlock() }

// Names lists what was added and not removed.
func (l *Ledger) Names() ([]string, error) { return state.Names(l.namesFolder()) }

// Add lists a name. Call it before the service hears the name.
func (l *Ledger) Add(name string) error {
	if err := os.WriteFile(filepath.Join(l.namesFolder(), name), nil, 0o600); err != nil {
		return err
	}
	return state.Sync(l.namesFolder())
}

// Remove forgets a name. One that is not listed is no error.
func (l *Ledger) Remove(name string) error {
	err := os.Remove(filepath.Join(l.namesFolder(), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

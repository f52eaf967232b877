package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// ErrMissing is in the chain of an error about a file that is not in the store.
var ErrMissing = errors.New("it is missing")

// CheckFrozen refuses a layer that is missing, or shorter than when it was frozen. QEMU would read zeros in
// place of what is gone. The caller keeps the layers, and nothing may be writing to them.
//
// That costs one look at each layer's seal. A layer without a seal has its tables read, and then gets one.
func (s *Store) CheckFrozen(names ...Name) error {
	for _, name := range names {
		if err := s.checkFrozen(name); err != nil {
			return damaged(name, err)
		}
	}
	return nil
}

func (s *Store) checkFrozen(name Name) error {
	file, length, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	sealed, err := s.checkLength(name, length)
	if sealed || err != nil {
		return err
	}
	if _, err := ReadHeader(file); err != nil {
		return err
	}
	if CheckComplete(file, length) != nil {
		return errPastEnd
	}
	s.sealLength(name, length)
	return nil
}

// open opens a file of the store for reading, and returns its length.
func (s *Store) open(name Name) (*os.File, int64, error) {
	file, err := os.Open(s.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, ErrMissing
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// checkLength fails if a layer is shorter than its seal says, and reports whether it has just that length.
// It is longer if an earlier release has merged other layers into it.
func (s *Store) checkLength(name Name, length int64) (sealed bool, err error) {
	known, ok := s.readSeal(name)
	if ok && length < known.Length {
		return false, fmt.Errorf("it is cut short, to %d bytes from %d", length, known.Length)
	}
	return ok && length == known.Length, nil
}

// sealLength neither syncs nor fails, since the layer's tables stand in for a seal that is lost or torn.
func (s *Store) sealLength(name Name, length int64) {
	data := seal{sealHead: sealHead{Length: length}}.encode()
	if err := os.WriteFile(s.sealPath(name), data, 0o600); err != nil {
		slog.Debug("cannot seal a layer: " + err.Error())
	}
}

// damaged is the error of a verb that will not read a layer.
func damaged(name Name, reason error) error {
	switch {
	case errors.As(reason, new(*fs.PathError)): // it may be sound, and only out of reach
		return reason
	case name.IsImage():
		return fault.Conflict.Errorf("the image layer %s is damaged (%v); fetch it again with %s, or put the file back from a backup",
			name, reason, vocab.PullImage.Forced())
	}
	return fault.Conflict.Errorf("the layer %s is damaged (%v); put the file back from a backup, or restore a snapshot from before it", name, reason)
}

package download

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

const (
	lockPrefix  = "partial-"
	dataFile    = "data"
	journalFile = "journal"
	// tick is how often progress is noted and shown, and so what a kill can lose.
	tick = 25 * time.Millisecond
)

// version is what must stay the same for bytes fetched at different times to make one file.
type version struct {
	Size     int64  `json:"size"`
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"modified,omitempty"`
}

// journal says which bytes of the data file have arrived. The page cache survives a kill but
// not a reboot, so Written counts only within the boot that wrote it.
type journal struct {
	Version version `json:"version"`
	Boot    string  `json:"boot"`
	Written extents `json:"written"`
	Synced  extents `json:"synced"`
}

// encode returns one line with a checksum. The file is overwritten in place, which
// is quick and works on a full disk, so a reader may meet a torn line.
func (j journal) encode() ([]byte, error) {
	text, err := json.Marshal(j)
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text), err
}

func decodeJournal(data []byte) (j journal, ok bool) {
	line, _, _ := bytes.Cut(data, []byte("\n"))
	sum, text, _ := bytes.Cut(line, []byte(" "))
	ok = string(sum) == fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) && json.Unmarshal(text, &j) == nil
	return j, ok && j.Written.valid(j.Version.Size) && j.Synced.valid(j.Version.Size)
}

func readJournal(folder string) (journal, bool) {
	data, _ := os.ReadFile(filepath.Join(folder, journalFile)) // a missing one does not decode
	return decodeJournal(data)
}

func thisBoot() string {
	self, _ := process.Identify(os.Getpid()) // without it, only synced bytes count
	return self.Boot
}

// staging is the locked folder of one download.
type staging struct {
	folder string
	lock   *state.Lock
}

// stage locks the folder for key. While another pull holds it, watch sees that one's progress.
func stage(ctx context.Context, dir state.Dir, key string, watch func(done, total int64)) (*staging, error) {
	if err := dir.Init(); err != nil {
		return nil, err
	}
	folder := filepath.Join(dir.Partial(), key)
	for {
		lock, err := dir.TryLock(lockPrefix + key)
		if !errors.Is(err, state.ErrBusy) {
			return &staging{folder, lock}, err
		}
		if j, ok := readJournal(folder); ok {
			watch(j.Written.size(), j.Version.Size)
		}
		if err := wait.Sleep(ctx, tick); err != nil {
			return nil, err
		}
	}
}

func (s *staging) dataPath() string { return filepath.Join(s.folder, dataFile) }

// resumable returns the bytes that an earlier download of this version left for certain.
func (s *staging) resumable(v version) extents {
	j := s.journalOf(v)
	if j.Boot == "" || j.Boot != thisBoot() {
		return j.Synced
	}
	return j.Written
}

// written is resumable with the bytes that a loss of power may have taken.
func (s *staging) written(v version) extents { return s.journalOf(v).Written }

// journalOf returns the zero journal unless the folder has one of this version that fits its data.
func (s *staging) journalOf(v version) journal {
	j, ok := readJournal(s.folder)
	info, err := os.Stat(s.dataPath())
	if !ok || err != nil || j.Version != v {
		return journal{}
	}
	if !j.Synced.valid(info.Size()) {
		return journal{}
	}
	if !j.Written.valid(info.Size()) {
		j.Written = j.Synced
	}
	return j
}

// open opens the data file and the journal, of which only the bytes in keep are to stay.
func (s *staging) open(v version, keep extents) (data, journalWriter *os.File, err error) {
	if len(keep) == 0 {
		s.clear()
	}
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return nil, nil, err
	}
	if v.Size != unknownSize {
		if err := checkSpace(s.folder, v.Size-keep.size()); err != nil {
			return nil, nil, err
		}
	}
	if data, err = os.OpenFile(s.dataPath(), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, nil, err
	}
	if journalWriter, err = os.OpenFile(filepath.Join(s.folder, journalFile), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return nil, nil, errors.Join(err, data.Close())
	}
	return data, journalWriter, nil
}

func checkSpace(folder string, need int64) error {
	free, err := state.FreeSpace(folder)
	if err != nil {
		return err
	}
	if free < need {
		return vocab.Errorf("it needs %s more in %s, where %s is free; make room, or choose another %s",
			size.Format(need), filepath.Dir(folder), size.Format(free), state.DirField)
	}
	return nil
}

// clear removes the folder; gc finds whatever that leaves.
func (s *staging) clear() { _ = os.RemoveAll(s.folder) }

// unlock releases the folder, and keeps it only if it has bytes to resume from.
func (s *staging) unlock() {
	if j, ok := readJournal(s.folder); !ok || len(j.Written) == 0 {
		s.clear()
	}
	s.lock.Unlock()
}

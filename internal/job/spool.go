package job

import (
	"context"
	"io"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// Spool holds a job's uploaded archives on disk until its guest is ready. So an upload does not
// stall while the job waits and boots, and a bad one is refused before a VM is made.
type Spool struct {
	dir    state.Dir
	file   *os.File
	length int64
}

// NewSpool returns an empty spool, which must be closed.
func NewSpool(dir state.Dir) (*Spool, error) {
	file, err := dir.UnnamedFile()
	if err != nil {
		return nil, err
	}
	return &Spool{dir: dir, file: file}, nil
}

// Add stores a tar stream, and checks that a guest can be given it.
func (s *Spool) Add(ctx context.Context, archive io.Reader) (*io.SectionReader, error) {
	start := s.length
	for {
		const step = size.MiB
		free, err := state.FreeSpace(s.dir.Root())
		if err != nil {
			return nil, err
		}
		if free-step < state.ReservedSpace {
			return nil, fault.Conflict.Errorf("the upload does not fit in the %s that the host has free; make room, as with %s", size.Format(free), vocab.Collect)
		}
		n, err := io.Copy(s.file, io.LimitReader(archive, step))
		s.length += n
		if err != nil {
			return nil, err
		}
		if n < step {
			break
		}
	}
	if err := guest.CheckArchive(ctx, io.NewSectionReader(s.file, start, s.length-start)); err != nil {
		return nil, err
	}
	return io.NewSectionReader(s.file, start, s.length-start), nil
}

// Close frees the disk.
func (s *Spool) Close() error { return s.file.Close() }

package logfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"cocoon-macos/internal/size"
)

const maxLine = 64 << 10 // a longer one is split

// Reader reads the lines of a log as it grows. Where it has missed some, it gives one line that says so.
type Reader struct {
	file    *os.File // nil for a log that does not exist
	offset  int64
	pending []byte // the start of a line
	midLine bool   // offset is in a line whose start was dropped
}

// Open returns a Reader at the start of what is kept. A missing log is empty.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Reader{}, nil
	}
	if err != nil {
		return nil, err
	}
	return &Reader{file: file}, nil
}

// Close closes the log.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close()
	}
}

// Lines calls use with each whole line that has been added, and if last is set with the rest too.
// It stops near the log's present end, however fast the log grows.
func (r *Reader) Lines(last bool, use func(line string) error) error {
	if r.file == nil {
		return nil
	}
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	for r.offset < info.Size() {
		err := r.readMore()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		whole := bytes.LastIndexByte(r.pending, '\n') + 1
		if len(r.pending)-whole >= maxLine {
			whole = len(r.pending)
		}
		if err := r.deliver(whole, use); err != nil {
			return err
		}
	}
	if last {
		return r.deliver(len(r.pending), use)
	}
	return nil
}

// readMore adds the next part of the log to pending.
func (r *Reader) readMore() error {
	chunk := make([]byte, maxLine)
	n, err := r.file.ReadAt(chunk, r.offset)
	if n == 0 {
		return err
	}
	chunk = chunk[:n]
	// This is asked after the read, since a cut during it would have turned the chunk into zeros.
	start, err := keptFrom(r.file)
	if err != nil {
		return err
	}
	if r.offset < start {
		r.skipTo(start)
		return nil
	}
	r.offset += int64(n)
	if r.midLine {
		chunk = chunk[bytes.IndexByte(chunk, '\n')+1:]
		r.midLine = false
	}
	r.pending = append(r.pending, chunk...)
	return nil
}

// skipTo moves on to what is kept. A log that is still growing would at once leave its very start behind,
// so the reader goes one chunk further.
func (r *Reader) skipTo(start int64) {
	r.pending = nil
	if !r.midLine {
		r.pending = fmt.Appendf(nil, "[earlier lines were dropped: a log keeps its last %s]\n", size.Format(Kept))
	}
	r.offset = start + maxLine
	r.midLine = true
}

func (r *Reader) deliver(length int, use func(line string) error) error {
	ready := r.pending[:length]
	r.pending = r.pending[length:]
	for line := range bytes.Lines(ready) {
		if err := use(string(line)); err != nil {
			return err
		}
	}
	return nil
}

//go:build linux

package node

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"cocoon-macos/internal/wait"
)

const logPoll = 100 * time.Millisecond

// entry is a line of a log, or a part of one.
type entry struct {
	time, text []byte // the text has its line break
	full       bool
}

// parseEntry reads a line of a segment. A write to a full disk may have left one that is none.
func parseEntry(line []byte) (e entry, ok bool) {
	const width = len(stampLayout)
	if len(line) < width+4 || line[width] != ' ' || line[width+2] != ' ' || line[len(line)-1] != '\n' {
		return e, false
	}
	e = entry{time: line[:width], text: line[width+3:], full: line[width+1] == tagFull}
	if !e.full {
		e.text = e.text[:len(e.text)-1]
	}
	return e, e.full || line[width+1] == tagPart
}

// logReader reads a log's entries across its segments, while it is being written.
type logReader struct {
	folder  attemptFolder
	file    *os.File
	lines   *bufio.Reader
	number  int
	pending []byte
}

// each hands over the entries that have been written since its last call.
func (r *logReader) each(use func(entry) error) error {
	for {
		// Looking for the next segment first proves that this one is whole when its end is reached.
		numbers := r.folder.segments()
		next := slices.IndexFunc(numbers, func(number int) bool { return number > r.number })
		if err := r.drain(use); err != nil || next < 0 {
			return err
		}
		file, err := os.Open(r.folder.segment(numbers[next]))
		if errors.Is(err, fs.ErrNotExist) { // the writer is two segments further
			continue
		}
		if err != nil {
			return err
		}
		r.close()
		r.file, r.lines, r.number, r.pending = file, bufio.NewReaderSize(file, 4*maxEntry), numbers[next], nil
	}
}

func (r *logReader) drain(use func(entry) error) error {
	for r.file != nil {
		line, err := r.lines.ReadSlice('\n')
		if r.pending = append(r.pending, line...); errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if e, ok := parseEntry(r.pending); ok {
			if err := use(e); err != nil {
				return err
			}
		}
		r.pending = r.pending[:0]
	}
	return nil
}

func (r *logReader) close() { _ = r.file.Close() }

// logQuery is what `kubectl logs` asks for.
type logQuery struct {
	tail       *int // all lines if nil
	since      time.Time
	timestamps bool
	growing    func() bool // whether to wait for more
}

// copyLog writes the part of a log that q asks for.
func copyLog(ctx context.Context, out io.Writer, folder attemptFolder, q logQuery) error {
	skip := 0
	if q.tail != nil {
		lines, err := countLines(folder)
		if err != nil {
			return err
		}
		skip = lines - *q.tail
	}
	reader, buffer := &logReader{folder: folder}, bufio.NewWriterSize(out, 4*maxEntry)
	defer reader.close()
	since, lineStart := q.since.UTC().Format(stampLayout), true
	write := func(e entry) (err error) {
		if skip <= 0 && string(e.time) >= since {
			if q.timestamps && lineStart {
				_, _ = buffer.WriteString(string(e.time) + " ") // the next write has its error
			}
			_, err = buffer.Write(e.text)
		}
		if lineStart = e.full; e.full {
			skip--
		}
		return err
	}
	for {
		more := q.growing()
		if err := errors.Join(reader.each(write), buffer.Flush()); err != nil || !more || wait.Sleep(ctx, logPoll) != nil {
			return err
		}
	}
}

func countLines(folder attemptFolder) (lines int, err error) {
	reader, lineStart := &logReader{folder: folder}, true
	defer reader.close()
	err = reader.each(func(e entry) error {
		if lineStart {
			lines++
		}
		lineStart = e.full
		return nil
	})
	return lines, err
}

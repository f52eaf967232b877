package layer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"cocoon-macos/internal/size"
)

const pageSize = 4 * size.KiB

// extent comes before each run of pages that are not zeros. The last has no length, and the file's size as its offset.
type extent struct{ Offset, Length int64 }

// extentWriter turns a file into extents. Most of a guest's RAM may be zeros.
type extentWriter struct {
	out    io.Writer
	offset int64
}

var zeroPage [pageSize]byte

func (w *extentWriter) Write(data []byte) (int, error) {
	for start := endOfRun(data, 0, true); start < len(data); {
		end := endOfRun(data, start, false)
		if err := binary.Write(w.out, binary.BigEndian, extent{w.offset + int64(start), int64(end - start)}); err != nil {
			return start, err
		}
		if _, err := w.out.Write(data[start:end]); err != nil {
			return start, err
		}
		start = endOfRun(data, end, true)
	}
	w.offset += int64(len(data))
	return len(data), nil
}

// Close writes the last extent.
func (w *extentWriter) Close() error {
	return binary.Write(w.out, binary.BigEndian, extent{Offset: w.offset})
}

// endOfRun returns where the pages from start on stop being zeros, or stop being anything else.
func endOfRun(data []byte, start int, zeros bool) int {
	for start < len(data) {
		page := data[start:min(start+len(zeroPage), len(data))]
		if bytes.Equal(page, zeroPage[:len(page)]) != zeros {
			break
		}
		start += len(page)
	}
	return start
}

// readExtents makes a sparse file of at most limit bytes from untrusted extents. It calls reached after each one.
func readExtents(to *os.File, from io.Reader, limit int64, reached func(offset int64) error) error {
	buffer := make([]byte, blockSize)
	for end := int64(0); ; {
		var next extent
		if err := binary.Read(from, binary.BigEndian, &next); err != nil {
			return err
		}
		switch {
		case next.Offset < end || next.Length < 0:
			return errors.New("its extents are out of order")
		case next.Length > limit-next.Offset:
			return fmt.Errorf("it unpacks to more than %s", size.Format(limit))
		case next.Length == 0:
			return to.Truncate(next.Offset)
		}
		// If the data is cut short, so is the next extent.
		if _, err := io.CopyBuffer(io.NewOffsetWriter(to, next.Offset), io.LimitReader(from, next.Length), buffer); err != nil {
			return err
		}
		end = next.Offset + next.Length
		if err := reached(end); err != nil {
			return err
		}
	}
}

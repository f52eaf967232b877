package layer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/size"
)

// blockSize is how much of saved RAM has one checksum. The checksums guard against faults of the disk and slips
// of the hand, not against someone who can write the seal too. So they are CRC-32C, which keeps up with a resume.
const blockSize = size.MiB

// fileStamp changes whenever a file is written, replaced or copied.
type fileStamp struct {
	Inode   uint64
	Changed int64 // the ctime, in nanoseconds, which no program can set back
}

func stampOf(file *os.File) (fileStamp, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return fileStamp{Inode: stat.Ino, Changed: stat.Ctim.Nano()}, err
}

// SealSaved records the checksums of a stream or of shared RAM that has just been written, safe on disk.
func (s *Store) SealSaved(ctx context.Context, name Name) error {
	file, length, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	made := seal{sealHead: sealHead{Length: length}}
	if made.Checked, err = stampOf(file); err != nil {
		return err
	}
	if made.blocks, err = blockChecksums(ctx, file, length); err != nil {
		return err
	}
	return s.dir.WriteFile(s.sealPath(name), made.encode())
}

// blockChecksums returns the checksum of each block. It reads no holes, which most of a guest's RAM may be.
func blockChecksums(ctx context.Context, file *os.File, length int64) ([]uint32, error) {
	var sums []uint32
	buffer := make([]byte, blockSize)
	ofHole := checksum(buffer)
	for offset := int64(0); offset < length; offset += blockSize {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		block := buffer[:min(blockSize, length-offset)]
		nextData, err := file.Seek(offset, unix.SEEK_DATA)
		isHole := errors.Is(err, unix.ENXIO) || err == nil && nextData >= offset+blockSize
		if isHole && len(block) == len(buffer) {
			sums = append(sums, ofHole)
			continue
		}
		if _, err := file.ReadAt(block, offset); err != nil {
			return nil, err
		}
		sums = append(sums, checksum(block))
	}
	return sums, nil
}

func (s seal) checkSavedLength(length int64) error {
	if length != s.Length {
		return fmt.Errorf("it has %d bytes, and was saved with %d", length, s.Length)
	}
	return nil
}

func (s seal) checkBlock(index int, sum uint32) error {
	if index >= len(s.blocks) || s.blocks[index] != sum {
		return fmt.Errorf("the MiB from byte %d no longer matches its checksum", int64(index)*blockSize)
	}
	return nil
}

// CheckShared refuses shared RAM that has changed since it was saved. It reads the file only if
// that has been written, replaced or copied since its last check, or has failed one.
func (s *Store) CheckShared(ctx context.Context, name Name) error {
	return s.checkSaved(ctx, name, false)
}

// checkSaved compares saved RAM with its seal, if it has one. Unless readAll is set, it trusts an unchanged stamp.
func (s *Store) checkSaved(ctx context.Context, name Name, readAll bool) error {
	file, length, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	known, ok := s.readSeal(name)
	if !ok {
		return nil
	}
	if err := known.checkSavedLength(length); err != nil {
		return err
	}
	stamp, err := stampOf(file)
	if err != nil {
		return err
	}
	if !readAll && stamp == known.Checked {
		return nil
	}
	sums, err := blockChecksums(ctx, file, length)
	if err != nil {
		return err
	}
	for index, sum := range sums {
		if err := known.checkBlock(index, sum); err != nil {
			s.restamp(name, known, fileStamp{}) // damage that left the stamp alone must now fail the cheap check too
			return err
		}
	}
	if !readAll {
		s.restamp(name, known, stamp)
	}
	return nil
}

// restamp may fail, as on a full disk. The check that it follows has still been made.
func (s *Store) restamp(name Name, known seal, stamp fileStamp) {
	if known.Checked == stamp {
		return
	}
	known.Checked = stamp
	if err := s.dir.WriteFile(s.sealPath(name), known.encode()); err != nil {
		slog.Debug("cannot record a check of saved RAM: " + err.Error())
	}
}

// CheckedStream is a saved stream that gives out no byte before its block has been checked.
type CheckedStream struct {
	file   *os.File
	known  seal
	sealed bool
}

// OpenStream opens a saved stream, and refuses one of the wrong length. One without a seal is read as it is.
func (s *Store) OpenStream(name Name) (*CheckedStream, error) {
	file, length, err := s.open(name)
	if err != nil {
		return nil, err
	}
	if length == 0 {
		return nil, errors.Join(errEmpty, file.Close())
	}
	stream := &CheckedStream{file: file}
	stream.known, stream.sealed = s.readSeal(name)
	if !stream.sealed {
		return stream, nil
	}
	if err := stream.known.checkSavedLength(length); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return stream, nil
}

// StreamError is WriteTo's error when the fault is the stream's, and not the writer's.
type StreamError struct{ error }

// WriteTo copies the stream to out, as far as it is sound.
func (c *CheckedStream) WriteTo(out io.Writer) (written int64, err error) {
	if !c.sealed {
		return io.Copy(out, c.file)
	}
	buffer := make([]byte, blockSize)
	for index := 0; written < c.known.Length; index++ {
		block := buffer[:min(blockSize, c.known.Length-written)]
		if _, err := io.ReadFull(c.file, block); err != nil {
			return written, StreamError{err}
		}
		if err := c.known.checkBlock(index, checksum(block)); err != nil {
			return written, StreamError{err}
		}
		n, err := out.Write(block)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close closes the file.
func (c *CheckedStream) Close() error { return c.file.Close() }

package layer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
)

// This file moves saved RAM between the form that QEMU reads and the compressed one that an image carries.

const (
	// maxWindow bounds the memory that a hostile zstd stream can ask for.
	maxWindow = 64 * size.MiB
	pageSize  = 4 * size.KiB
)

// WriteBlob stores what write writes as a file named by its content, and returns its length too.
func (w *Work) WriteBlob(write func(io.Writer) error) (Name, int64, error) {
	file, err := w.createScratch()
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	digester := digest.SHA256.Digester()
	if err := write(io.MultiWriter(file, digester.Hash())); err != nil {
		return "", 0, err
	}
	length, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", 0, err
	}
	name, err := w.AddBlob(file.Name(), digester.Digest())
	return name, length, err
}

func (w *Work) createScratch() (*os.File, error) {
	scratch, err := w.Scratch()
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(scratch, state.RandomID()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// Pack compresses saved RAM or a stream into a blob. It refuses one that fails its checksums.
func (w *Work) Pack(ctx context.Context, saved Name, label string) (Name, int64, error) {
	in, err := w.store.OpenStream(saved)
	if err != nil {
		return "", 0, err
	}
	defer in.Close()
	return w.WriteBlob(func(out io.Writer) error {
		encoder, err := zstd.NewWriter(out)
		if err != nil {
			return err
		}
		_, err = in.WriteTo(&watchedWriter{ctx: ctx, out: encoder, label: label, total: in.known.Length})
		return errors.Join(err, encoder.Close())
	})
}

// Unpack returns the sealed file that a blob of Pack's holds, of at most limit bytes. The first call makes it,
// and a later one makes it again if it has been damaged. The caller keeps the blob and UnpackedName.
func (w *Work) Unpack(ctx context.Context, blob Name, ext Extension, limit int64, label string) (Name, error) {
	name := UnpackedName(blob.Digest(), ext)
	if w.store.isSound(ctx, name) {
		return name, nil
	}
	lock, err := w.store.dir.Lock(ctx, string(name))
	if err != nil {
		return "", err
	}
	defer lock.Unlock()
	if w.store.isSound(ctx, name) { // another command has made it meanwhile
		return name, nil
	}
	if err := w.store.verify(ctx, blob, nil); err != nil {
		return "", damaged(blob, err)
	}
	file, err := w.createScratch()
	if err != nil {
		return "", err
	}
	defer file.Close()
	if err := decompress(ctx, file, w.store.Path(blob), limit, label); err != nil {
		return "", err
	}
	if err := file.Sync(); err != nil {
		return "", err
	}
	if err := state.Rename(file.Name(), w.store.Path(name)); err != nil {
		return "", err
	}
	return name, w.store.SealSaved(ctx, name)
}

// isSound reports whether saved RAM is there, sealed, and unchanged.
func (s *Store) isSound(ctx context.Context, name Name) bool {
	_, sealed := s.readSeal(name)
	return sealed && s.CheckShared(ctx, name) == nil
}

func decompress(ctx context.Context, to *os.File, fromPath string, limit int64, label string) error {
	from, err := os.Open(fromPath)
	if err != nil {
		return err
	}
	defer from.Close()
	decoder, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(uint64(maxWindow)))
	if err != nil {
		return err
	}
	defer decoder.Close()
	out := &watchedWriter{ctx: ctx, out: &sparseWriter{file: to}, label: label, total: limit}
	length, err := io.CopyBuffer(out, io.LimitReader(decoder, limit+1), make([]byte, blockSize))
	switch {
	case err != nil:
		return fmt.Errorf("it cannot be unpacked: %w", err)
	case length > limit:
		return fmt.Errorf("it unpacks to more than %s", size.Format(limit))
	}
	return to.Truncate(length)
}

// watchedWriter reports progress, unless it has no label, and fails once its context has ended.
type watchedWriter struct {
	ctx         context.Context
	out         io.Writer
	label       string
	done, total int64
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	written, err := w.out.Write(data)
	w.done += int64(written)
	if w.label != "" {
		event.Reporter(w.ctx).Report(w.label, min(w.done, w.total), w.total)
	}
	return written, err
}

// sparseWriter leaves a hole for each page of zeros, which most of a guest's RAM may be. The caller sets the file's length.
type sparseWriter struct {
	file   *os.File
	offset int64
}

var zeroPage [pageSize]byte

func (w *sparseWriter) Write(data []byte) (int, error) {
	// runEnd returns where the pages from start on stop being zeros, or stop being anything else.
	runEnd := func(start int, zeros bool) int {
		for start < len(data) {
			page := data[start:min(start+len(zeroPage), len(data))]
			if bytes.Equal(page, zeroPage[:len(page)]) != zeros {
				break
			}
			start += len(page)
		}
		return start
	}
	for start := runEnd(0, true); start < len(data); {
		end := runEnd(start, false)
		if _, err := w.file.WriteAt(data[start:end], w.offset+int64(start)); err != nil {
			return start, err
		}
		start = runEnd(end, true)
	}
	w.offset += int64(len(data))
	return len(data), nil
}

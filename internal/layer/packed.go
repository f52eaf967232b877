package layer

import (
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

// maxWindow bounds the memory that a hostile zstd stream can ask for.
const maxWindow = 64 * size.MiB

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
		extents := &extentWriter{out: encoder}
		_, err = in.WriteTo(&watchedWriter{ctx: ctx, out: extents, label: label, total: in.known.Length})
		return errors.Join(err, extents.Close(), encoder.Close())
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
	err = readExtents(to, decoder, limit, func(done int64) error { return advance(ctx, label, done, limit) })
	if err != nil {
		return fmt.Errorf("it cannot be unpacked: %w", err)
	}
	return advance(ctx, label, limit, limit)
}

// advance reports progress, unless there is no label, and fails once ctx has ended.
func advance(ctx context.Context, label string, done, total int64) error {
	if label != "" {
		event.Reporter(ctx).Report(label, min(done, total), total)
	}
	return context.Cause(ctx)
}

// watchedWriter calls advance after each write.
type watchedWriter struct {
	ctx         context.Context
	out         io.Writer
	label       string
	done, total int64
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	written, err := w.out.Write(data)
	w.done += int64(written)
	if err != nil {
		return written, err
	}
	return written, advance(w.ctx, w.label, w.done, w.total)
}

package image

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// ImportStream is Import for a stream. Its length is negative if not known.
func (s *Store) ImportStream(ctx context.Context, upload io.Reader, length int64, ref string, opts ImportOptions) (Image, error) {
	if err := s.checkImportName(ref, opts); err != nil {
		return Image{}, err
	}
	w, err := s.layers.Begin()
	if err != nil {
		return Image{}, err
	}
	defer w.End(ctx)
	path, err := scratchFile(w)
	if err != nil {
		return Image{}, err
	}
	if err := s.checkSpace(length); err != nil {
		return Image{}, err
	}
	d, err := s.spool(upload, path)
	if err != nil {
		return Image{}, err
	}
	disk, err := openDisk(path, "the upload", false)
	if err != nil {
		return Image{}, err
	}
	defer disk.Close()
	name, err := layerFromUpload(ctx, w, disk, d)
	if err != nil {
		return Image{}, err
	}
	return s.putImported(ctx, ref, name, opts)
}

// layerFromUpload makes a layer of a scratch file with digest d: by a rename if it is a qcow2, else by converting it.
func layerFromUpload(ctx context.Context, w *layer.Work, disk *diskFile, d digest.Digest) (layer.Name, error) {
	if disk.format != qcow2 {
		return makeLayer(ctx, w, disk, stepProgress{})
	}
	if err := disk.tryOpen(ctx); err != nil {
		return "", err
	}
	return w.AddImageLayer(disk.Name(), d, "")
}

func (s *Store) checkSpace(wanted int64) error {
	free, err := state.FreeSpace(s.dir.Root())
	if err == nil && wanted > free-state.ReservedSpace {
		return fault.Conflict.Errorf("the upload does not fit in the %s that the host has free; make room, as with %s", size.Format(free), vocab.Collect)
	}
	return err
}

// spool writes a stream to a new file, with holes for zeros.
func (s *Store) spool(from io.Reader, path string) (d digest.Digest, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	digester := digest.SHA256.Digester()
	buffer := make([]byte, 128*size.KiB) // a server holds one for each upload, however slow
	for offset := int64(0); offset <= layer.MaxSize; {
		n, readErr := io.ReadFull(from, buffer)
		// Not errors.Is: a stream that broke off may wrap these, and ReadFull's own are bare.
		ended := readErr == io.EOF || readErr == io.ErrUnexpectedEOF //nolint:errorlint // see above
		if readErr != nil && !ended {
			return "", readErr
		}
		_, _ = digester.Hash().Write(buffer[:n])
		if !allZero(buffer[:n]) {
			if err := s.checkSpace(int64(n)); err != nil {
				return "", err
			}
			if _, err := file.WriteAt(buffer[:n], offset); err != nil {
				return "", err
			}
		}
		offset += int64(n)
		if ended {
			return digester.Digest(), file.Truncate(offset)
		}
	}
	return "", fault.Invalid.Errorf("the upload is over the %s that a disk can have", size.Format(layer.MaxSize))
}

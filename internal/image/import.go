package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/vocab"
)

const installerField vocab.Field = "installer"

// diskFile is an open host file that holds a disk.
type diskFile struct {
	*os.File
	size     int64
	format   format
	identity string // changes whenever the content may have
}

// openDisk opens the file at path and checks what it holds. Errors call it shownAs.
func openDisk(path, shownAs string, allowISO bool) (*diskFile, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(absolute, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO must not hang us
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.NotFound.Errorf("there is no file %s", shownAs)
	}
	if err != nil {
		return nil, err
	}
	disk, err := inspectDisk(file, allowISO)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("cannot use %s: %w", shownAs, err)
	}
	return disk, nil
}

func inspectDisk(file *os.File, allowISO bool) (*diskFile, error) {
	identity, size, err := identify(file)
	if err != nil {
		return nil, err
	}
	detected, err := detect(file, size)
	if err != nil {
		return nil, err
	}
	if detected == iso && !allowISO {
		return nil, fault.Invalid.Errorf("it is a CD image, not a system disk; attach it to a VM with %s", installerField)
	}
	return &diskFile{File: file, size: size, format: detected, identity: identity}, nil
}

func identify(file *os.File) (identity string, size int64, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return "", 0, err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return "", 0, fault.Invalid.Errorf("it is a folder, not a regular file; if it is a VM's bundle, give the disk in it")
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return "", 0, fault.Invalid.Errorf("it is not a regular file")
	}
	return digest.FromString(fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)).Encoded(), stat.Size, nil
}

// Import stores the disk in the file at path as the image ref.
func (s *Store) Import(ctx context.Context, path, ref string, opts ImportOptions) (Image, error) {
	if err := s.checkImportName(ref, opts); err != nil {
		return Image{}, err
	}
	disk, err := openDisk(path, path, false)
	if err != nil {
		return Image{}, err
	}
	defer disk.Close()
	w, err := s.layers.Begin()
	if err != nil {
		return Image{}, err
	}
	defer w.End(ctx)
	name, err := s.copyIn(ctx, w, disk, opts.Progress) // the cache is not asked, so that an import repairs a damaged layer
	if err != nil {
		return Image{}, err
	}
	return s.putImported(ctx, ref, name, opts)
}

// checkImportName refuses a name before slow work is spent on its disk.
func (s *Store) checkImportName(ref string, opts ImportOptions) error {
	name, err := newName(ref)
	if err != nil || !opts.NoClobber {
		return err
	}
	return s.checkFree(name.String())
}

// putImported names a layer that the caller keeps.
func (s *Store) putImported(ctx context.Context, ref string, imported layer.Name, opts ImportOptions) (Image, error) {
	return s.Put(ctx, ref, layer.Stack{imported}, PutOptions{NoClobber: opts.NoClobber})
}

// ImportUnnamed returns the disk or ISO in the file at path as one image layer without a name,
// kept by w. A file is copied only once, for as long as something needs its layer.
func (s *Store) ImportUnnamed(ctx context.Context, w *layer.Work, path string, report progress.Func) (Image, error) {
	return s.importUnnamed(ctx, w, path, true, report)
}

func (s *Store) importUnnamed(ctx context.Context, w *layer.Work, path string, allowISO bool, report progress.Func) (Image, error) {
	disk, err := openDisk(path, path, allowISO)
	if err != nil {
		return Image{}, err
	}
	defer disk.Close()
	lock, err := s.dir.Lock(ctx, disk.cacheName())
	if err != nil {
		return Image{}, err
	}
	defer lock.Unlock()
	name := s.readCache(disk.cacheName()).Layer
	if name == "" || !s.keepIfStored(w, name) {
		if name, err = s.copyIn(ctx, w, disk, report); err != nil {
			return Image{}, err
		}
	}
	img, err := s.describe(layer.Stack{name})
	img.ISO = disk.format == iso
	return img, err
}

// keepIfStored reports whether the store has a layer, which then stays until w ends.
func (s *Store) keepIfStored(w *layer.Work, name layer.Name) bool {
	if err := w.Keep(name); err != nil {
		return false
	}
	return s.layers.Has(name)
}

func (d *diskFile) cacheName() string { return fileEntryPrefix + d.identity }

// copyIn makes a layer of a user's file, which it leaves as it is.
func (s *Store) copyIn(ctx context.Context, w *layer.Work, disk *diskFile, report progress.Func) (layer.Name, error) {
	name, err := makeLayer(ctx, w, disk, stepProgress{"importing " + filepath.Base(disk.Name()), disk.size, report})
	if err != nil {
		return "", fmt.Errorf("cannot import %s: %w", disk.Name(), err)
	}
	if now, _, err := identify(disk.File); err != nil || now != disk.identity {
		return "", fault.Conflict.Errorf("%s changed while it was being read; stop what writes to it and try again", disk.Name())
	}
	s.writeCache(disk.cacheName(), cacheEntry{Layer: name})
	return name, nil
}

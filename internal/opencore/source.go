package opencore

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
)

const (
	// maxSourceSize bounds an ISO, a zip, a download and a qcow2's disk, which are read whole.
	maxSourceSize = 2 * size.GiB
	isoSystemArea = 32 << 10
)

var errHuge = errors.New("it is over " + size.Format(maxSourceSize) + ", which is too much for a loader; is it the macOS disk?")

// collectFile reads an ISO, a zip, or a raw or qcow2 disk, which it tells apart by content.
func collectFile(c *collector, path, scratch string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	head := make([]byte, isoSystemArea+8)
	_, _ = file.ReadAt(head, 0) // the rest of a short file counts as zeros
	isZip := bytes.HasPrefix(head, []byte("PK"))
	isISO := bytes.HasPrefix(head[isoSystemArea+1:], []byte("CD001"))
	switch {
	case bytes.HasPrefix(head, []byte(layer.Magic)):
		return collectQcow2(c, file, info.Size(), scratch)
	case isLFSPointer(head):
		return errors.New("it " + lfsPointer)
	case (isZip || isISO) && info.Size() > maxSourceSize:
		return errHuge
	case isZip:
		return collectZip(c, file, info.Size())
	case isISO:
		if err := collectISO(c, file, info.Size()); err != nil || len(c.roots()) > 0 {
			return err
		}
		_, err := collectDisk(c, file) // a hybrid ISO may hold the loader in a partition only
		return err
	}
	found, err := collectDisk(c, file)
	if err == nil && !found {
		return errors.New("it is not an ISO, a zip, or a raw or qcow2 disk with a FAT partition; if it is compressed, unpack it first")
	}
	return err
}

// walkFolder visits the files in the folders that c enters. Links are followed: the folder is the user's own.
func walkFolder(c *collector, root, folder string, visit func(name string, info fs.FileInfo) error) error {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case err != nil || !info.IsDir() && !info.Mode().IsRegular():
			err = c.special(name)
		case !info.IsDir():
			err = visit(name, info)
		default:
			var enter bool
			enter, err = c.folder(name)
			if enter {
				err = walkFolder(c, root, name, visit)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func collectFolder(c *collector, root string) error {
	return walkFolder(c, root, ".", func(name string, info fs.FileInfo) error {
		return c.file(name, info.Size(), func() (io.ReadCloser, error) { return os.Open(filepath.Join(root, name)) })
	})
}

func collectZip(c *collector, file io.ReaderAt, length int64) error {
	archive, err := zip.NewReader(file, length)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // the collector judges paths
		return fmt.Errorf("it is a damaged or truncated zip: %w", err)
	}
	for _, entry := range archive.File {
		switch {
		case entry.Mode().IsDir() || strings.HasSuffix(entry.Name, `\`):
			_, err = c.folder(entry.Name)
		case entry.Mode().IsRegular():
			err = c.file(entry.Name, int64(entry.UncompressedSize64), entry.Open)
		default:
			err = c.special(entry.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collectISO has bsdtar, which also reads Joliet-only ISOs, turn one into a tar stream.
func collectISO(c *collector, file io.ReaderAt, length int64) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	cmd, err := process.BSDTar.Command(ctx, "-c", "-f", "-", "--format", "pax", "@-")
	if err != nil {
		return err
	}
	stream, output := io.Pipe()
	// The system area is blanked, so that bsdtar cannot take the file for another format.
	cmd.Stdin = io.MultiReader(bytes.NewReader(make([]byte, isoSystemArea)), io.NewSectionReader(file, isoSystemArea, length))
	cmd.Stdout = output
	cmd.Env = []string{"LC_ALL=C.UTF-8"}
	ended := make(chan error, 1)
	go func() {
		_, err := process.Output(ctx, cmd)
		_ = output.Close()
		ended <- err
	}()
	err = collectTar(c, tar.NewReader(io.LimitReader(stream, maxSourceSize)))
	if err == nil {
		_, _ = io.Copy(io.Discard, stream) // the padding
	} else {
		cancel()
	}
	_ = stream.Close()
	failure := <-ended
	if failure != nil && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
		return fmt.Errorf("it is a damaged or truncated ISO: %w", failure)
	}
	return err
}

func collectTar(c *collector, archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeDir:
			_, err = c.folder(header.Name)
		case tar.TypeReg:
			err = c.file(header.Name, header.Size, func() (io.ReadCloser, error) { return io.NopCloser(archive), nil })
		case tar.TypeLink: // an ISO stores equal files once
			data := c.files[header.Linkname]
			err = c.file(header.Name, int64(len(data)), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		default:
			err = c.special(header.Name)
		}
		if err != nil {
			return err
		}
	}
}

// collectDisk reads every FAT file system of a raw disk, and reports whether there was one.
func collectDisk(c *collector, disk io.ReaderAt) (found bool, err error) {
	for i, offset := range volumeOffsets(disk) {
		volume, ok := openFAT(disk, offset)
		if !ok {
			continue
		}
		found = true
		if err := volume.collect(c, fmt.Sprintf("partition%d", i)); err != nil {
			return found, err
		}
	}
	return found, nil
}

// collectQcow2 lets QEMU open the file only if its header names no other file.
func collectQcow2(c *collector, file *os.File, length int64, scratch string) error {
	header, err := layer.CheckStandalone(file, length)
	if err != nil {
		return err
	}
	if header.Size > maxSourceSize {
		return errHuge
	}
	rawPath := filepath.Join(scratch, "loader.raw")
	defer func() { _ = os.Remove(rawPath) }()
	if _, err := process.QEMUImg.Run(c.ctx, "", "convert", "-U", "-f", "qcow2", "-O", "raw", file.Name(), rawPath); err != nil {
		return err
	}
	raw, err := os.Open(rawPath)
	if err != nil {
		return err
	}
	defer raw.Close()
	_, err = collectDisk(c, raw)
	return err
}

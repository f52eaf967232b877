package opencore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

const (
	recordVersion = 1
	cachePrefix   = "loader-"
)

// cacheEntry says which loader a file or folder contained. It does not keep that loader from being collected.
type cacheEntry struct {
	Version int    `json:"version"`
	Loader  Loader `json:"loader"`
}

// CheckPath refuses a URL in place of one VM's loader.
func CheckPath(path string) error {
	if download.IsURL(path) {
		return fault.Invalid.Errorf("%s takes a file or a folder; to use a URL, run %s", opencoreField, vocab.InstallLoader.With(fromField, "URL"))
	}
	return nil
}

// importPath stores the loader at path, unless that was done since path last changed.
func (s *Store) importPath(ctx context.Context, lease *state.Lease, path string) (Loader, error) {
	if err := CheckPath(path); err != nil {
		return "", err
	}
	key, err := fingerprint(ctx, path)
	if err != nil {
		return "", unusable(ctx, path, err)
	}
	cachePath := filepath.Join(s.dir.Cache(), cachePrefix+key)
	known, _ := state.ReadRecord[cacheEntry](cachePath, recordVersion) // without an entry, unpack again
	if exists, err := s.keep(lease, known.Loader); exists || err != nil {
		return known.Loader, err
	}
	l, err := s.unpack(ctx, lease, path, path)
	if err != nil {
		return "", err
	}
	if err := state.WriteRecord(s.dir, cachePath, cacheEntry{recordVersion, l}); err != nil {
		slog.Debug("cannot remember the loader at " + path + ": " + err.Error())
	}
	return l, nil
}

// unpack stores the loader at path, which errors call name.
func (s *Store) unpack(ctx context.Context, lease *state.Lease, path, name string) (Loader, error) {
	scratch, err := lease.Scratch()
	if err != nil {
		return "", err
	}
	t, err := readTree(ctx, path, scratch)
	if err != nil {
		return "", unusable(ctx, name, err)
	}
	return s.add(lease, t)
}

func readTree(ctx context.Context, path, scratch string) (tree, error) {
	path, err := filepath.Abs(path) // so that no program takes it for an option or a protocol
	if err != nil {
		return nil, err
	}
	c := newCollector(ctx)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	switch {
	case info.IsDir():
		err = collectFolder(c, path)
	case info.Mode().IsRegular():
		err = collectFile(c, path, scratch)
	default:
		err = errors.New("it is not a file or a folder")
	}
	if err != nil {
		return nil, err
	}
	return c.tree()
}

func unusable(ctx context.Context, name string, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("the loader %s does not exist; name an EFI folder, an ISO, a zip, or a raw or qcow2 disk", name)
	}
	return fault.Invalid.Errorf("cannot use the loader %s: %w", name, err)
}

// fingerprint changes when the file, or a file in the folder, does.
func fingerprint(ctx context.Context, path string) (string, error) {
	hash := sha256.New()
	c := newCollector(ctx)
	hashFile := func(name string, info fs.FileInfo) error {
		fmt.Fprintf(hash, "%q %d %d\n", name, info.Size(), info.ModTime().UnixNano())
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			fmt.Fprintln(hash, stat.Dev, stat.Ino)
		}
		_, err := c.visit(name)
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		err = walkFolder(c, path, ".", hashFile)
	} else {
		err = hashFile("", info)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16]), nil
}

func (s *Store) sweepCache(keep []Loader, dryRun bool) (swept []state.Garbage, err error) {
	names, err := state.Names(s.dir.Cache())
	for _, name := range names {
		if !strings.HasPrefix(name, cachePrefix) {
			continue
		}
		path := filepath.Join(s.dir.Cache(), name)
		if known, _ := state.ReadRecord[cacheEntry](path, recordVersion); !s.has(known.Loader) || !slices.Contains(keep, known.Loader) {
			garbage, failure := state.Discard(path, dryRun)
			swept = append(swept, garbage)
			err = errors.Join(err, failure)
		}
	}
	return swept, err
}

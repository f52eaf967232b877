package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
)

// Resolve returns the absolute path, without links, of a folder on the host that a user has named.
func Resolve(folder string) (string, error) {
	if folder == "~" || strings.HasPrefix(folder, "~/") { // no shell expands it after an equals sign
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fault.Invalid.Errorf("cannot find the folder %s: %w", folder, err)
		}
		folder = home + folder[1:]
	}
	if !filepath.IsAbs(folder) {
		current, err := os.Getwd()
		if err != nil {
			return "", fault.Invalid.Errorf("cannot find the folder %s: %w", folder, err)
		}
		folder = current + "/" + folder // cleaning it would misread a .. that follows a link
	}
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return "", folderError(filepath.Clean(folder), err)
	}
	if !utf8.ValidString(resolved) { // a record could not hold it
		return "", fault.Invalid.Errorf("the path of the folder %q is not UTF-8", resolved)
	}
	opened, err := OpenFolder(resolved)
	if err != nil {
		return "", err
	}
	return resolved, opened.Close()
}

// OpenFolder opens a folder that Resolve returned. It refuses a path that now leads through a link:
// a guest that has a folder above this one could have made that link, to reach the rest of the host.
func OpenFolder(path string) (*os.File, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, folderError(path, err)
	}
	found, err := os.Readlink(descriptorPath(folder.Fd()))
	if err == nil && found != path {
		err = fault.Conflict.Errorf("the folder %s now leads through a link to %s, so it is not shared", path, found)
	}
	if err != nil {
		_ = folder.Close()
		return nil, err
	}
	return folder, nil
}

func descriptorPath(fd uintptr) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

func folderError(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("there is no folder %s on the host", path)
	case errors.Is(err, syscall.ENOTDIR):
		return fault.Invalid.Errorf("%s is not a folder; mount the folder that holds it", path)
	}
	return fault.Invalid.Errorf("cannot share the folder %s: %w", path, err)
}

// CheckSpares refuses a mount through which a guest could write to the state directory. By changing its own record it could mount any folder.
func (m Mount) CheckSpares(stateDir string) error {
	stateDir = withoutLinks(stateDir)
	if !m.ReadOnly && (holds(m.Host, stateDir) || holds(stateDir, m.Host)) {
		return fault.Invalid.Errorf("through %s the guest could change the state directory %s, and so reach any folder; mount another folder, or add :ro", m.Host, stateDir)
	}
	return nil
}

// withoutLinks resolves the links in as much of an absolute path as exists.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))
}

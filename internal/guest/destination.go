package guest

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// openDestination opens the host's folder for a download, and makes it first if create is set.
// Once its path has entered a shared folder, it cannot leave that again.
func openDestination(folder string, shared []string, create bool) (*os.Root, error) {
	top, inside, err := findInShared(folder, shared)
	if err != nil {
		return nil, err
	}
	if top == "" {
		if create {
			if err := os.MkdirAll(folder, 0o777); err != nil {
				return nil, err
			}
		}
		return os.OpenRoot(folder)
	}
	destination, err := openInside(top, inside, create)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s; the guest mounts %s, so a copy follows no link out of that: %w", path.Clean(folder), top, err)
	}
	return destination, nil
}

func openInside(top, inside string, create bool) (*os.Root, error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if create {
		if err := root.MkdirAll(inside, 0o777); err != nil {
			return nil, err
		}
	}
	return root.OpenRoot(inside)
}

// findInShared returns the first shared folder that a path enters, and the path from there. top is empty if it enters none.
// It resolves only the links that come before that, which are the user's own.
func findInShared(folder string, shared []string) (top, inside string, err error) {
	if len(shared) == 0 {
		return "", "", nil
	}
	if !filepath.IsAbs(folder) {
		current, err := realWorkdir()
		if err != nil {
			return "", "", err
		}
		folder = filepath.Join(current, folder)
	}
	reached := "/"
	rest := strings.TrimPrefix(filepath.Clean(folder), "/")
	for {
		if top, inside = outermostHolder(shared, reached); top != "" {
			return top, filepath.Join(inside, rest), nil
		}
		if rest == "" {
			return "", "", nil
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		reached = filepath.Join(reached, name)
		if resolved, err := filepath.EvalSymlinks(reached); err == nil { // otherwise it is still to be made, or opening it says why not
			reached = resolved
		}
	}
}

// outermostHolder returns the highest of the folders that holds a path, and the path from there.
func outermostHolder(folders []string, name string) (top, inside string) {
	for _, folder := range folders {
		relative, err := filepath.Rel(folder, name)
		if err == nil && filepath.IsLocal(relative) && (top == "" || len(folder) < len(top)) {
			top = folder
			inside = relative
		}
	}
	return top, inside
}

func realWorkdir() (string, error) {
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(current)
}

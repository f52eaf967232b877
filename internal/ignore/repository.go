package ignore

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/git-pkgs/gitignore"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

const (
	gitFolder     = ".git"
	ignoreFile    = ".gitignore"
	maxIgnoreFile = 4 * size.MiB
)

// repository holds git's rules for one work tree, or for a plain folder that has .gitignore files.
type repository struct {
	root    string
	matcher *gitignore.Matcher
	tracked map[string]bool // files that match a rule but that git tracks, and their parents
}

func newRepository(root string) *repository {
	return &repository{root: root, matcher: gitignore.New(""), tracked: map[string]bool{}}
}

func isWorkTree(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, gitFolder))
	return err == nil
}

// repositoryAbove returns the rules that a folder gets from its parents, up to the top of its work tree.
// A folder that they ignore gets none, since the user has named it.
func repositoryAbove(ctx context.Context, folder string) (*repository, error) {
	var parents []string
	for top := folder; !isWorkTree(top); {
		if top == filepath.Dir(top) {
			return newRepository(folder), nil
		}
		top = filepath.Dir(top)
		parents = append(parents, top)
	}
	repo := newRepository(folder)
	for _, parent := range slices.Backward(parents) {
		var err error
		repo, err = repo.enter(ctx, parent)
		if err != nil {
			return nil, err
		}
	}
	if len(parents) > 0 && repo.ignores(folder, true) {
		return newRepository(folder), nil
	}
	return repo, nil
}

// enter reads a folder's rules, and returns those for its contents. A submodule has only its own.
func (r *repository) enter(ctx context.Context, folder string) (*repository, error) {
	if isWorkTree(folder) {
		var err error
		r, err = openWorkTree(ctx, folder)
		if err != nil {
			return nil, err
		}
	}
	return r, r.read(ctx, filepath.Join(folder, ignoreFile), r.name(folder))
}

func openWorkTree(ctx context.Context, root string) (*repository, error) {
	r := newRepository(root)
	tracked, err := trackedButIgnored(ctx, root)
	if err != nil {
		event.Warnf(ctx, "cannot ask git what it tracks in %s, so a tracked file that matches an ignore rule is left out too: %v", root, err)
	}
	for _, name := range tracked {
		for ; name != "." && !r.tracked[name]; name = path.Dir(name) {
			r.tracked[name] = true
		}
	}
	return r, r.read(ctx, excludeFile(ctx, root), "")
}

// read adds the rules of a file, which apply below scope. Like git, it follows no link to the file.
func (r *repository) read(ctx context.Context, file, scope string) error {
	info, err := os.Lstat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		event.Warnf(ctx, "%s has no effect, here or in git: it is not a plain file", file)
		return nil
	case info.Size() > maxIgnoreFile:
		return fault.Invalid.Errorf("%s is over the limit of %s", file, size.Format(maxIgnoreFile))
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if bytes.ContainsRune(text, 0) {
		event.Warnf(ctx, "%s has no effect, here or in git: it is not UTF-8 text; save it as that", file)
		return nil
	}
	if bytes.Count(text, []byte("\r")) > 1 && !bytes.ContainsRune(text, '\n') {
		event.Warnf(ctx, "%s has no effect, here or in git: its lines end in CR; save it with LF or CRLF", file)
		return nil
	}
	known := len(r.matcher.Errors())
	r.matcher.AddPatterns(text, scope)
	for _, problem := range r.matcher.Errors()[known:] {
		event.Warnf(ctx, "line %d of %s has no effect, here or in git: %s", problem.Line, file, problem.Message)
	}
	return nil
}

// name returns a file's path from the root, which is itself "".
func (r *repository) name(file string) string {
	return strings.TrimPrefix(strings.TrimPrefix(file, r.root), "/")
}

func (r *repository) ignores(file string, isFolder bool) bool {
	if filepath.Base(file) == gitFolder {
		return true
	}
	name := r.name(file)
	return !r.tracked[name] && r.matcher.MatchPath(name, isFolder)
}

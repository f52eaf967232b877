// Package ignore walks a folder on the host, and leaves out what a user's patterns or git's ignore files name.
package ignore

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

const excludeField vocab.Field = "exclude"

// Rules say what to leave out of a folder. The zero value leaves out nothing.
type Rules struct {
	// Exclude holds patterns as in a .gitignore at the top of the folder. They take precedence over git's.
	Exclude []string
	// Git leaves out what git ignores, and .git itself.
	Git bool
}

// IsZero reports whether the rules leave out nothing.
func (r Rules) IsZero() bool { return len(r.Exclude) == 0 && !r.Git }

// Check refuses a pattern that is not valid.
func (r Rules) Check() error {
	_, err := r.compile()
	return err
}

func (r Rules) compile() (*gitignore.Matcher, error) {
	matcher := gitignore.New("")
	for _, pattern := range r.Exclude {
		if strings.TrimSpace(pattern) == "" || strings.ContainsAny(pattern, "\r\n") {
			return nil, fault.Invalid.Errorf("%s takes one pattern, such as '*.o', not %.80q", excludeField, pattern)
		}
		matcher.AddPatterns([]byte(asLine(pattern)), "")
		if problems := matcher.Errors(); len(problems) > 0 {
			return nil, fault.Invalid.Errorf("%s %.80q is not a valid pattern: %s", excludeField, pattern, problems[0].Message)
		}
	}
	return matcher, nil
}

// asLine rewrites the patterns that people type but that would match nothing in a .gitignore.
func asLine(pattern string) string {
	switch {
	case strings.HasPrefix(pattern, "#"):
		return `\` + pattern
	case strings.HasPrefix(pattern, "./"):
		return pattern[1:]
	case strings.HasPrefix(pattern, "!./"):
		return "!" + pattern[2:]
	}
	return pattern
}

// Visitor is called with an entry's name inside the folder, and its path on the host.
type Visitor func(name, file string, info fs.FileInfo) error

// Walk calls visit for all that the rules keep below a folder, in lexical order, each folder before its contents.
// It follows no link below the folder, and does not enter one that is left out.
func (r Rules) Walk(ctx context.Context, folder string, visit Visitor) error {
	exclude, err := r.compile()
	if err != nil {
		return err
	}
	// The repository is found by the folder's real parents.
	folder, err = realPath(folder)
	if err != nil {
		return err
	}
	var repo *repository
	if r.Git {
		repo, err = repositoryAbove(ctx, folder)
		if err != nil {
			return err
		}
	}
	return walker{exclude, visit}.walk(ctx, ".", folder, repo)
}

func realPath(folder string) (string, error) {
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil || filepath.IsAbs(folder) {
		return folder, err
	}
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	current, err = filepath.EvalSymlinks(current)
	return filepath.Join(current, folder), err
}

type walker struct {
	exclude *gitignore.Matcher
	visit   Visitor
}

// walk visits a folder's contents. Git's rules apply unless repo is nil.
func (w walker) walk(ctx context.Context, name, folder string, repo *repository) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	if repo != nil {
		repo, err = repo.enter(ctx, folder)
		if err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if err := w.walkEntry(ctx, path.Join(name, entry.Name()), filepath.Join(folder, entry.Name()), entry, repo); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) walkEntry(ctx context.Context, name, file string, entry fs.DirEntry, repo *repository) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	subject := name
	if entry.IsDir() {
		subject += "/"
	}
	match := w.exclude.MatchDetail(subject)
	if match.Ignored {
		return nil
	}
	if repo != nil && repo.ignores(file, entry.IsDir()) {
		if !match.Negate {
			return nil
		}
		repo = nil // the user has asked for it, so it comes whole
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if err := w.visit(name, file, info); err != nil {
		return err
	}
	if !entry.IsDir() {
		return nil
	}
	return w.walk(ctx, name, file, repo)
}

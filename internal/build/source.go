package build

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"cocoon-macos/internal/fault"
)

// IgnoreFile is the name of the file that leaves others out of a context.
const IgnoreFile = ".dockerignore"

// source is a context as COPY sees it: without what is ignored. No link leads out of it.
type source struct {
	root    *os.Root
	ignored *patternmatcher.PatternMatcher
}

// file is a file, a folder or a link that COPY is to send.
type file struct {
	name     string // below the destination
	kind     byte   // as in a tar header
	mode     int64
	size     int64
	link     string
	modified time.Time

	path string // in the context; empty for a heredoc
	text string // of a heredoc
}

func (f file) header() *tar.Header {
	return &tar.Header{Typeflag: f.kind, Name: f.name, Mode: f.mode, Size: f.size, Linkname: f.link, ModTime: f.modified}
}

// match is one thing that a source of COPY names: a file, or the contents of a folder.
type match struct {
	isFolder bool
	files    []file
}

// newSource reads the ignore file, which is the context's own unless one is given.
func newSource(c *Context, recipe File) (*source, error) {
	name, content := recipe.Name+IgnoreFile, recipe.Ignore
	if content == nil {
		var err error
		name = IgnoreFile
		if content, err = c.read(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	text, err := decodeText(name, content)
	if err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", name, err)
	}
	for _, pattern := range patterns {
		if !utf8.ValidString(pattern) { // it would match nothing, and so let through what it was meant to hide
			return nil, fault.Invalid.Errorf("%s: the pattern %.80q is not UTF-8; save the file as UTF-8 text", name, pattern)
		}
		if _, err := patternmatcher.Matches("any", []string{pattern}); err != nil {
			return nil, fault.Invalid.Errorf("%s: %.80q is not a valid pattern", name, pattern)
		}
	}
	ignored, err := patternmatcher.New(patterns)
	return &source{root: c.root, ignored: ignored}, err
}

// find returns what a pattern names, in order of name. A link that it names is followed.
func (s *source) find(pattern string) ([]match, error) {
	cleaned := path.Clean("./" + pattern)
	if pattern == "" || !fs.ValidPath(cleaned) {
		return nil, fault.Invalid.Errorf("%.200q is not a path inside the context", pattern)
	}
	names := []string{cleaned}
	if _, err := s.root.Lstat(cleaned); err != nil { // a name that exists is no pattern, whatever it holds
		if names, err = fs.Glob(s.root.FS(), cleaned); err != nil {
			return nil, fault.Invalid.Errorf("%.200q is not a valid pattern", pattern)
		}
	}
	var matches []match
	for _, name := range names {
		found, err := s.list(name)
		if err != nil {
			return nil, err
		}
		if len(found.files) > 0 || found.isFolder && !s.ignores(name) {
			matches = append(matches, found)
		}
	}
	switch {
	case len(names) == 0:
		return nil, fault.NotFound.Errorf("the context has no %.200q", pattern)
	case len(matches) == 0:
		return nil, fault.NotFound.Errorf("%s leaves %.200q out of the context", IgnoreFile, pattern)
	}
	return matches, nil
}

func (s *source) ignores(name string) bool {
	ignored, _ := s.ignored.MatchesOrParentMatches(name) // newSource has tried each pattern
	return ignored && name != "."
}

// list returns a file under its own name, or all that a folder holds.
func (s *source) list(top string) (match, error) {
	var found match
	err := fs.WalkDir(s.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		isFolder := entry != nil && entry.IsDir()
		found.isFolder = found.isFolder || isFolder && name == top
		ignored := s.ignores(name)
		switch {
		case ignored && isFolder && !s.ignored.Exclusions():
			return fs.SkipDir
		case ignored: // a pattern with ! may take back something inside
			return nil
		case !utf8.ValidString(name):
			return fault.Invalid.Errorf("the name %q is not UTF-8, which macOS needs; rename or ignore it", name)
		case err != nil:
			return unreadable(name, err)
		case isFolder && name == top:
			return nil
		}
		described, copied, err := s.describe(name, entry)
		if err != nil {
			return unreadable(name, err)
		}
		if name == top {
			described.name = path.Base(name)
		} else if top != "." {
			described.name = strings.TrimPrefix(name, top+"/")
		}
		if copied {
			found.files = append(found.files, described)
		}
		return nil
	})
	return found, err
}

// describe also reports whether the entry is of a kind that is copied. Sockets, pipes and devices are not.
func (s *source) describe(name string, entry fs.DirEntry) (described file, copied bool, err error) {
	info, err := entry.Info()
	if err != nil {
		return file{}, false, err
	}
	described = file{name: name, path: name, mode: int64(info.Mode().Perm()), modified: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		described.kind = tar.TypeReg
		described.size = info.Size()
	case fs.ModeDir:
		described.kind = tar.TypeDir
	case fs.ModeSymlink:
		described.kind = tar.TypeSymlink
		described.link, err = s.root.Readlink(name)
	default:
		return file{}, false, nil
	}
	return described, true, err
}

func (s *source) open(f file) (io.ReadCloser, error) {
	if f.kind != tar.TypeReg || f.path == "" {
		return io.NopCloser(strings.NewReader(f.text)), nil
	}
	content, err := s.root.Open(f.path)
	if err != nil {
		return nil, unreadable(f.path, err)
	}
	return content, nil
}

func unreadable(name string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fault.Invalid.Errorf("cannot read %.200q in the context: %w", name, err)
}

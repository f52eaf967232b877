package build

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
)

// progressAbove is the size of a copy that is long enough to show its progress.
const progressAbove = 16 * size.MiB

// copyFiles is COPY.
type copyFiles struct {
	sources     []copySource
	destination string
	mode        string // of --chmod
}

// copySource is a pattern for the context's files, or a heredoc.
type copySource struct {
	pattern string
	heredoc *parser.Heredoc
}

func parseCopy(node *parser.Node) (operation, error) {
	var parsed copyFiles
	for _, flag := range node.Flags {
		name, value, _ := strings.Cut(flag, "=")
		switch {
		case name == "--chmod" && value == "":
			return nil, errors.New("--chmod needs a mode, as in --chmod=755")
		case name == "--chmod":
			parsed.mode = value
		case name == "--chown":
			return nil, fmt.Errorf("%w; the files belong to the current USER", unsupportedFlag("COPY", flag))
		default:
			return nil, unsupportedFlag("COPY", flag)
		}
	}
	words := arguments(node)
	last := len(words) - 1
	if last == 0 || parser.MustParseHeredoc(words[last]) != nil {
		return nil, errors.New("COPY needs a source and then a destination")
	}
	parsed.destination = words[last]
	heredocs := node.Heredocs
	for _, word := range words[:last] {
		source := copySource{pattern: word}
		if len(heredocs) > 0 && parser.MustParseHeredoc(word) != nil {
			source = copySource{heredoc: &heredocs[0]}
			heredocs = heredocs[1:]
		}
		parsed.sources = append(parsed.sources, source)
	}
	if len(heredocs) > 0 {
		return nil, errors.New("write a heredoc of COPY with no space after the <<")
	}
	return parsed, nil
}

func (c copyFiles) evaluate(s *scope) (action, error) {
	destination, err := s.expand(c.destination)
	if err != nil {
		return nil, err
	}
	if destination == "" {
		return nil, fault.Invalid.Errorf("COPY names no destination")
	}
	a := &upload{context: s.context, destination: s.guestPath(destination), asRoot: s.asRoot}
	count := 0
	for _, source := range c.sources {
		found, err := source.find(s)
		if err != nil {
			return nil, err
		}
		for _, match := range found {
			count++
			a.intoFolder = a.intoFolder || match.isFolder
			a.files = append(a.files, match.files...)
		}
	}
	namesFolder := strings.HasSuffix(destination, "/") || path.Base(destination) == "." || path.Base(destination) == ".."
	a.intoFolder = a.intoFolder || namesFolder || count > 1
	if c.mode != "" {
		if err := a.setMode(s, c.mode); err != nil {
			return nil, err
		}
	}
	names := make([]string, len(a.files))
	for i, file := range a.files {
		names[i] = file.name
	}
	return a, guest.CheckNames(names)
}

func (c copySource) find(s *scope) ([]match, error) {
	if c.heredoc == nil {
		pattern, err := s.expand(c.pattern)
		if err != nil {
			return nil, err
		}
		return s.context.find(pattern)
	}
	name := c.heredoc.Name
	if !fs.ValidPath(name) || name == "." {
		return nil, fault.Invalid.Errorf("the heredoc %.80q cannot name a file", name)
	}
	text := heredocText(*c.heredoc)
	if c.heredoc.Expand {
		var err error
		if text, err = s.expandHeredoc(text); err != nil {
			return nil, err
		}
	}
	only := file{name: name, kind: tar.TypeReg, mode: 0o644, size: int64(len(text)), modified: time.Now(), text: text}
	return []match{{files: []file{only}}}, nil
}

// upload is the action of COPY.
type upload struct {
	context     *source
	files       []file
	destination string
	intoFolder  bool // else the one file takes the destination's name, unless that is a folder
	asRoot      bool
	digest      digest.Digest // of the files, once inputs has read them
}

func (a *upload) setMode(s *scope, word string) error {
	text, err := s.expand(word)
	if err != nil {
		return err
	}
	const modeBits = 12
	mode, err := strconv.ParseUint(text, 8, modeBits)
	if err != nil {
		return fault.Invalid.Errorf("--chmod takes an octal mode, such as 755, not %.40q", text)
	}
	for i := range a.files {
		if a.files[i].kind != tar.TypeSymlink {
			a.files[i].mode = int64(mode)
		}
	}
	return nil
}

func (a *upload) inputs(ctx context.Context) (_ []string, err error) {
	a.digest, err = a.walk(ctx, func(_ *tar.Header, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
	return []string{"COPY", a.digest.String(), a.destination, strconv.FormatBool(a.intoFolder), userInput(a.asRoot)}, err
}

// walk gives each file to visit, and returns a digest of all that was read. Times and owners are not in it.
func (a *upload) walk(ctx context.Context, visit guest.Visitor) (digest.Digest, error) {
	digester := digest.Canonical.Digester()
	for _, file := range a.files {
		if err := context.Cause(ctx); err != nil {
			return "", err
		}
		fmt.Fprintf(digester.Hash(), "%c %q %o %q %d\n", file.kind, file.name, file.mode, file.link, file.size)
		content, err := a.context.open(file)
		if err != nil {
			return "", err
		}
		err = visit(file.header(), io.TeeReader(io.LimitReader(content, file.size), digester.Hash()))
		_ = content.Close()
		if err != nil {
			return "", err
		}
	}
	return digester.Digest(), nil
}

func (a *upload) perform(ctx context.Context, vm *machine) (err error) {
	client := vm.Client.CopyingAsRoot(a.asRoot)
	isFolder := a.intoFolder
	if !isFolder {
		if isFolder, err = client.IsFolder(ctx, a.destination); err != nil {
			return err
		}
	}
	entries := guest.Entries{Folder: a.destination}
	if !isFolder {
		entries.Folder = path.Dir(a.destination)
	}
	for _, file := range a.files {
		entries.Bytes += file.size
	}
	if entries.Bytes > progressAbove {
		entries.Progress = event.Reporter(ctx)
	}
	entries.Walk = func(visit guest.Visitor) error {
		sent, err := a.walk(ctx, func(entry *tar.Header, content io.Reader) error {
			if !isFolder {
				entry.Name = path.Base(a.destination)
			}
			return visit(entry, content)
		})
		if err == nil && sent != a.digest { // the layer would be cached under the key of other files
			return fault.Conflict.Errorf("a file changed while it was being copied; build again")
		}
		return err
	}
	return explainReadOnly(client.UploadEntries(ctx, entries), entries.Folder, a.asRoot)
}

package guest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

// The bash of macOS has no **, and a pattern must not reach a shell as code. So the guest
// lists the names below the pattern's folder, the host picks from them, and the guest packs those.
const (
	// listScript passes all but $1 to find.
	listScript = `[ -d "$1" ] || exit 83; cd "$1" || exit 2; shift; exec find . -mindepth 1 "$@" -print0`
	// packListScript is packScript for the names on its input. Each begins with ./, so tar takes none for an option.
	packListScript = `
export COPYFILE_DISABLE=1
cd "$1" && echo folder && exec tar -c --format gnutar -b 256 -f - --null -T -`

	exitListIncomplete = 1 // find could not read some folder
	maxMatchBytes      = 64 * size.MiB
)

// glob is a guest path with wildcards, split at the last slash before the first of them.
type glob struct {
	text        string
	folder      string
	pattern     string // for names inside folder
	foldersOnly bool
}

// parseGlob reports false for a path that has no wildcard.
func parseGlob(text string) (glob, bool) {
	if !strings.ContainsAny(text, "*?[{") {
		return glob{}, false
	}
	trimmed := strings.TrimRight(text, "/")
	folder, pattern := doublestar.SplitPattern(trimmed)
	return glob{text: text, folder: folder, pattern: norm.NFC.String(pattern), foldersOnly: trimmed != text}, true
}

// covers reports whether a clean name, or one of its parents, matches. Accents match however they are encoded, as in APFS.
func (g glob) covers(name string) bool {
	for name = norm.NFC.String(name); name != "." && name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(g.pattern, name) {
			return true
		}
	}
	return false
}

// findOptions spare the guest from listing what cannot match.
func (g glob) findOptions() (options []string) {
	if !strings.Contains(g.pattern, "**") {
		options = append(options, "-maxdepth", strconv.Itoa(strings.Count(g.pattern, "/")+1))
	}
	if g.foldersOnly {
		options = append(options, "-type", "d")
	}
	return options
}

// matchList is written the output of find, and keeps the names that match.
type matchList struct {
	glob    glob
	pending []byte // a name whose end has not come
	listed  int
	latest  string       // the last match, which brings its contents along
	names   bytes.Buffer // as tar reads them
}

func (m *matchList) Write(p []byte) (int, error) {
	rest := p
	for {
		part, after, ended := bytes.Cut(rest, []byte{0})
		m.pending = append(m.pending, part...)
		if len(m.pending) > maxNameLength {
			return 0, fault.Invalid.Errorf("the name %.60q... in the guest is over %d bytes", m.pending, maxNameLength)
		}
		if !ended {
			return len(p), nil
		}
		if err := m.add(strings.TrimPrefix(string(m.pending), "./")); err != nil {
			return 0, err
		}
		m.pending = m.pending[:0]
		rest = after
	}
}

func (m *matchList) add(name string) error {
	m.listed++
	if m.listed > maxEntries {
		return fault.Invalid.Errorf("%q searches over %d names; begin it with a deeper folder", m.glob.text, maxEntries)
	}
	if m.latest != "" && strings.HasPrefix(name, m.latest+"/") {
		return nil
	}
	if !doublestar.MatchUnvalidated(m.glob.pattern, norm.NFC.String(name)) {
		return nil
	}
	m.latest = name
	m.names.WriteString("./" + name + "\x00")
	if int64(m.names.Len()) > maxMatchBytes {
		return fault.Invalid.Errorf("the names that match %q take over %s; copy their folder instead", m.glob.text, size.Format(maxMatchBytes))
	}
	return nil
}

// match returns the names in the guest that match, as tar reads them.
func (c *Client) match(ctx context.Context, g glob) (io.Reader, error) {
	if !doublestar.ValidatePattern(g.pattern) {
		return nil, missingSource(`%q does not exist in the guest, and is not a valid pattern; close each [ and {, or put \ before it`, g.text)
	}
	matches := &matchList{glob: g}
	args := append([]string{pathArgument(g.folder)}, g.findOptions()...)
	err := c.runCopyTask(ctx, task{script: listScript, args: args, stdout: matches})
	failure, failed := errors.AsType[*taskError](err)
	switch {
	case failed && failure.code == exitListIncomplete:
		event.Warnf(ctx, "could not search everywhere for %q: %q", g.text, failure.message)
	case failed && failure.code == exitMissing: // so nothing matches
	case err != nil:
		return nil, copyError(g.folder, err)
	}
	if matches.names.Len() == 0 {
		return nil, missingSource("nothing in the guest matches %q", g.text)
	}
	return &matches.names, nil
}

// receiveMatches is receive for a glob. The tree is the glob's folder, with only what matches, and no entries for their parents.
func (c *Client) receiveMatches(ctx context.Context, g glob, use func(tree, sourceKind) error) error {
	names, err := c.match(ctx, g)
	if err != nil {
		return err
	}
	pack := task{script: packListScript, args: []string{pathArgument(g.folder)}, stdin: names}
	return c.receivePacked(ctx, g.folder, pack, func(source tree, _ sourceKind) error {
		return use(g.confine(source), sourceMatches)
	})
}

// confine fails a tree that holds more than was asked for. Otherwise a guest could answer *.xml with a Makefile.
func (g glob) confine(source tree) tree {
	return func(visit visitor) error {
		return source(func(entry *tar.Header, content io.Reader) error {
			if !g.covers(entry.Name) {
				return fmt.Errorf("the guest sent %q, which does not match %q", entry.Name, g.text)
			}
			return visit(entry, content)
		})
	}
}

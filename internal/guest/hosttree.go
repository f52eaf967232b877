package guest

import (
	"archive/tar"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/ignore"
	"cocoon-macos/internal/vocab"
)

// walkHost calls visit for a file, or for a folder and all that the rules keep below it.
// Only the top may be a link to follow.
func walkHost(ctx context.Context, top string, rules ignore.Rules, visit ignore.Visitor) error {
	info, err := os.Stat(top)
	if errors.Is(err, os.ErrNotExist) {
		return missingSource("%q does not exist on the host", top)
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		return visit(".", top, info)
	}
	if !info.IsDir() {
		const interactiveField vocab.Field = "interactive"
		return fault.Invalid.Errorf("%q is not a file or a folder; pipe a stream through %s", top, vocab.Exec.With(interactiveField, ""))
	}
	if err := visit(".", top, info); err != nil {
		return err
	}
	return rules.Walk(ctx, top, visit)
}

// CheckUpload reports what would keep the source from being copied to a guest.
func (c Copy) CheckUpload(ctx context.Context) error {
	if err := c.Ignore.Check(); err != nil {
		return err
	}
	_, err := statSource(ctx, c.From, c.Ignore)
	if c.IgnoreMissing && isMissingSource(err) {
		return nil
	}
	return err
}

// sourceInfo describes a file or a tree on the host.
type sourceInfo struct {
	Folder bool
	Bytes  int64
}

// statSource measures a source for Upload, and reports what would keep it from being copied.
func statSource(ctx context.Context, top string, rules ignore.Rules) (sourceInfo, error) {
	ctx = event.With(ctx, func(event.Event) {}) // the walk that copies gives the same warnings
	var found sourceInfo
	names := foldedNames{}
	links := hardLinks{}
	err := walkHost(ctx, top, rules, func(name, _ string, info fs.FileInfo) error {
		found.Folder = found.Folder || info.IsDir()
		if info.Mode().IsRegular() && links.firstName(name, info) == name {
			found.Bytes += info.Size()
		}
		return names.add(name)
	})
	return found, err
}

func hostTree(ctx context.Context, top string, rules ignore.Rules) tree {
	return func(visit visitor) error {
		links := hardLinks{}
		return walkHost(ctx, top, rules, func(name, file string, info fs.FileInfo) (err error) {
			entry := &tar.Header{Name: name, Mode: modeBits(info.Mode()), ModTime: info.ModTime()}
			switch info.Mode().Type() {
			case fs.ModeDir:
				entry.Typeflag = tar.TypeDir
				return visit(entry, nil)
			case fs.ModeSymlink:
				entry.Typeflag = tar.TypeSymlink
				if entry.Linkname, err = os.Readlink(file); err != nil {
					return err
				}
				return visit(entry, nil)
			case 0:
				if first := links.firstName(name, info); first != name {
					entry.Typeflag = tar.TypeLink
					entry.Linkname = first
					return visit(entry, nil)
				}
				content, err := os.Open(file)
				if err != nil {
					return err
				}
				defer content.Close()
				entry.Typeflag = tar.TypeReg
				entry.Size = info.Size()
				return visit(entry, content)
			}
			warnSkipped(ctx, file)
			return nil
		})
	}
}

// hardLinks holds the first name that a walk has met of each file with several.
type hardLinks map[fileID]string

type fileID struct{ device, inode uint64 }

// firstName returns name, unless the file was met before under another.
func (h hardLinks) firstName(name string, info fs.FileInfo) string {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Nlink < 2 {
		return name
	}
	id := fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
	if _, met := h[id]; !met {
		h[id] = name
	}
	return h[id]
}

func modeBits(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// foldedNames finds names that APFS treats as the same, where the later would replace the earlier.
// It maps each folded name to its original.
type foldedNames map[string]string

func (s foldedNames) add(name string) error {
	for ; name != "."; name = path.Dir(name) {
		folded := foldName(name)
		other, seen := s[folded]
		if seen && other != name {
			return fault.Invalid.Errorf("macOS cannot tell %+q from %+q, as it ignores case and how accents are encoded; rename one", other, name)
		}
		if seen {
			break
		}
		s[folded] = name
		if len(s) > maxEntries {
			return fault.Invalid.Errorf("the copy has over %d files; copy it in parts", maxEntries)
		}
	}
	return nil
}

func foldName(name string) string {
	if !utf8.ValidString(name) {
		return name // folding would make all bad bytes alike
	}
	return strings.Map(foldCase, norm.NFD.String(name))
}

func foldCase(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

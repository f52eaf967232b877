package guest

import (
	"archive/tar"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// walkHost calls visit for a file, or for a folder and all below it, with the
// name inside the tree and the path on the host. Only the top may be a link to follow.
func walkHost(ctx context.Context, top string, visit func(name, file string, info fs.FileInfo) error) error {
	info, err := os.Stat(top)
	if errors.Is(err, os.ErrNotExist) {
		return fault.NotFound.Errorf("%q does not exist on the host", top)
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
	root, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, file)
		if err != nil {
			return err
		}
		return visit(name, file, info)
	})
}

// SourceInfo describes a file or a tree on the host.
type SourceInfo struct {
	Folder bool
	Bytes  int64
}

// StatSource measures a source for Upload, and reports what would keep it from being copied.
func StatSource(ctx context.Context, top string) (SourceInfo, error) {
	var found SourceInfo
	names := foldedNames{}
	links := hardLinks{}
	err := walkHost(ctx, top, func(name, _ string, info fs.FileInfo) error {
		found.Folder = found.Folder || info.IsDir()
		if info.Mode().IsRegular() && links.firstName(name, info) == name {
			found.Bytes += info.Size()
		}
		return names.add(name)
	})
	return found, err
}

func hostTree(ctx context.Context, top string) tree {
	return func(visit visitor) error {
		links := hardLinks{}
		return walkHost(ctx, top, func(name, file string, info fs.FileInfo) (err error) {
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
		folded := strings.Map(foldCase, norm.NFD.String(name))
		if !utf8.ValidString(name) {
			folded = name // folding would make all bad bytes alike
		}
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

func foldCase(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

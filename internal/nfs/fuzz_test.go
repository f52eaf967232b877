//go:build linux

package nfs

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzCalls answers a stream of records. In it, a run of one letter stands for a handle, which no
// fuzzer could sign.
func FuzzCalls(fuzz *testing.F) {
	placeholder := func(name string) string { return strings.Repeat(name[:1], handleSize) }
	root, file := placeholder("root"), placeholder("file")
	seeds := &client{}
	requests := append(callsOnContent(file), callsOnContent(root)...)
	requests = append(requests, callsOnName(root, file, placeholder("dir"), "new")...)
	requests = append(requests, callsOnName(root, file, root, "link")...)
	for _, procedure := range []uint32{procGetattr, procAccess, procReadlink, procFsstat, procFsinfo, procPathconf} {
		requests = append(requests, request{procedure, []argument{text(placeholder("link")), words(0x3f)}})
	}
	for _, r := range requests {
		fuzz.Add(record(seeds.message(programNFS, r.procedure, r.arguments...)))
	}
	fuzz.Add(record(seeds.message(programMount, procMount, text(ExportPath(501, 20)))))

	fuzz.Fuzz(func(t *testing.T, stream []byte) {
		f := newFolder(t)
		f.put("file", "content")
		check(t, os.Mkdir(f.path("dir"), 0o755))
		check(t, os.Symlink("../outside/secret", f.path("link")))
		f.guardOutside()
		s, err := newServer(f.share)
		check(t, err)
		defer s.close()
		for name, path := range map[string]string{"root": ".", "file": "file", "dir": "dir", "link": "link"} {
			c := call{server: s}
			found, err := c.openEntry(s.folder.root, path, unknownCookie)
			check(t, err)
			c.putHandle(found)
			found.close()
			stream = bytes.ReplaceAll(stream, []byte(placeholder(name)), c.out.data[4:])
		}

		pair := <-s.buffers
		for reader := bytes.NewReader(stream); ; {
			message, err := readRecord(reader, pair.call)
			if err != nil {
				break
			}
			if answer := s.answer(t.Context(), message, pair.reply); len(answer) > maxMessage || len(answer)%4 != 0 {
				t.Errorf("a reply of %d bytes", len(answer))
			}
		}
		f.checkHarmless(".")
	})
}

// checkHarmless looks for devices and set-id files. It also opens up directories, so that they can be removed.
func (f *fixture) checkHarmless(name string) {
	mode := f.stat(name).Mode
	kind := mode & unix.S_IFMT
	if kind == unix.S_IFCHR || kind == unix.S_IFBLK || mode&setIDBits != 0 {
		f.tb.Errorf("%q has mode %o", name, mode)
	}
	if kind != unix.S_IFDIR {
		return
	}
	check(f.tb, os.Chmod(f.path(name), 0o700))
	entries, err := os.ReadDir(f.path(name))
	check(f.tb, err)
	for _, found := range entries {
		f.checkHarmless(name + "/" + found.Name())
	}
}

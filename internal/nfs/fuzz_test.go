//go:build linux

package nfs

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// placeholder stands for the handle of a file, which no fuzzer could sign.
func placeholder(name string) string { return strings.Repeat(name[:1], handleSize) }

func addSeeds(fuzz *testing.F) {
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
}

func answerStream(t *testing.T, s *server, stream []byte) {
	pair := <-s.buffers
	defer func() { s.buffers <- pair }()
	for reader := bytes.NewReader(stream); ; {
		message, err := readRecord(reader, pair.call)
		if err != nil {
			return
		}
		answer := s.answer(t.Context(), message, pair.reply)
		if len(answer) > maxMessage || len(answer)%4 != 0 {
			t.Errorf("a reply of %d bytes", len(answer))
		}
		if answer != nil && !bytes.Equal(answer[4:8], message[:4]) {
			t.Error("the reply has another xid than the call")
		}
	}
}

// FuzzDecoder has no valid handle, so each call ends once it is decoded. That makes it fast.
func FuzzDecoder(fuzz *testing.F) {
	addSeeds(fuzz)
	s, err := newServer(newFolder(fuzz).share)
	check(fuzz, err)
	defer s.close()
	fuzz.Fuzz(func(t *testing.T, stream []byte) { answerStream(t, s, stream) })
}

// FuzzCalls puts real handles for the placeholders, so that the calls act on a new folder.
func FuzzCalls(fuzz *testing.F) {
	addSeeds(fuzz)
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
		answerStream(t, s, stream)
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

//go:build linux

package nfs

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

type request struct {
	procedure uint32
	arguments []argument
}

func (f *fixture) callsOnName(dir, name string) []request {
	return callsOnName(f.root, f.lookup("file"), dir, name)
}

// callsOnName are all the calls that take a name in a directory. file is the handle of "file" in the root.
func callsOnName(root, file, dir, name string) []request {
	d, n := text(dir), text(name)
	return []request{
		{procLookup, []argument{d, n}},
		{procCreate, []argument{d, n, words(createUnchecked), withSize(0)}},
		{procCreate, []argument{d, n, words(createExclusive), hyper(1)}},
		{procMkdir, []argument{d, n, withMode(0o777)}},
		{procSymlink, []argument{d, n, noAttributes, text("target")}},
		{procMknod, []argument{d, n, words(typeFIFO), noAttributes}},
		{procLink, []argument{text(file), d, n}},
		{procRename, []argument{d, n, text(root), text("taken")}},
		{procRename, []argument{text(root), text("file"), d, n}},
		{procRemove, []argument{d, n}},
		{procRmdir, []argument{d, n}},
	}
}

// callsOnContent are all the calls that would open a file.
func callsOnContent(handle string) []request {
	return []request{
		{procRead, []argument{reading(handle)}},
		{procWrite, []argument{writing(handle, 0, "bad")}},
		{procSetattr, []argument{text(handle), withSize(0), words(0)}},
		{procCommit, []argument{text(handle), hyper(0), words(0)}},
		{procReaddir, []argument{text(handle), hyper(0), hyper(0), words(4096)}},
		{procReaddirplus, []argument{text(handle), hyper(0), hyper(0), words(4096, 4096)}},
	}
}

func (f *fixture) allFail(what string, requests []request) {
	f.tb.Helper()
	for _, r := range requests {
		if f.status(r.procedure, r.arguments...) == statusOK {
			f.tb.Errorf("procedure %d succeeded on %q", r.procedure, what)
		}
	}
}

// guardOutside fails the test if the folder beside the share has changed by its end.
func (f *fixture) guardOutside() {
	describe := func() string { return describeTree(f.tb, f.path("../outside"), true) }
	before := describe()
	f.tb.Cleanup(func() { equal(f.tb, "outside the share", describe(), before) })
}

func TestNoNameLeadsOutside(t *testing.T) {
	f := serve(t)
	f.put("file", "")
	f.put("dir/file", "")
	f.guardOutside()
	for _, name := range []string{"../outside/secret", "../outside/new", f.path("../outside/secret"), "dir/file", "file\x00", "", strings.Repeat("n", 256)} {
		f.allFail(name, f.callsOnName(f.root, name))
	}
	f.allFail("..", f.callsOnName(f.root, "..")[1:])
	f.allFail(".", f.callsOnName(f.root, ".")[1:])
	equal(t, "the handle above the root", f.lookup("dir/../../.."), f.root)
	for _, procedure := range []uint32{procReaddir, procReaddirplus} {
		entries, _ := f.list(procedure, f.root, 0, 4096)
		for _, found := range entries {
			if found.name == ".." {
				equal(t, "the id listed for ..", found.id, f.stat(".").Ino)
			}
		}
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	f := serve(t)
	f.put("file", "")
	f.guardOutside()
	for i, target := range []string{"../outside", "../outside/secret", "../outside/new", f.path("../outside/secret")} {
		name := fmt.Sprint("link", i)
		link := f.ok(procSymlink, text(f.root), text(name), words(1, 0o777, 0, 0, 1, 0, 1, 0, timeOfServer), text(target)).newHandle()
		f.allFail(target, callsOnContent(link))
		f.allFail(target, f.callsOnName(link, "secret"))
		f.allFail(target, f.callsOnName(f.root, name)[1:3])
		f.ok(procSetattr, text(link), withMode(0o777), words(0))
		f.ok(procSetattr, text(link), withMtime(5, 0), words(0))
		equal(t, "the link's own time", f.stat(name).Mtim.Sec, 5)
		f.ok(procLink, text(link), text(f.root), text(name+"again"))
		equal(t, "the inode of a hard link to it", f.stat(name+"again").Ino, f.stat(name).Ino)
	}
}

func TestWhatTheHostMovesOutIsOutOfReach(t *testing.T) {
	f := serve(t)
	f.put("file", "")
	f.put("dir/secret", "secret")
	dir, secret := f.lookup("dir"), f.lookup("dir/secret")
	check(t, os.Rename(f.path("dir"), f.path("../outside/dir")))
	check(t, os.Symlink("../outside/dir", f.path("dir")))
	f.guardOutside()
	f.allFail("the file", callsOnContent(secret))
	f.allFail("the directory", f.callsOnName(dir, "secret"))
	f.allFail("its parent", f.callsOnName(dir, ".."))
}

func TestARaceWithALinkLeadsNowhere(t *testing.T) {
	f := serve(t)
	f.put("dir/secret", "inside")
	check(t, os.Symlink("../outside", f.path("dirlink")))
	check(t, os.Symlink("../../outside/secret", f.path("dir/link")))
	dir, file := f.lookup("dir"), f.lookup("dir/secret")
	inner, err := os.Open(f.path("dir"))
	check(t, err)
	defer inner.Close()
	f.guardOutside()

	done := make(chan struct{})
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer close(done)
	swapping.Go(func() {
		for !t.Failed() {
			select {
			case <-done:
				return
			default:
			}
			for _, err := range []error{
				unix.Renameat2(unix.AT_FDCWD, f.path("dir"), unix.AT_FDCWD, f.path("dirlink"), unix.RENAME_EXCHANGE),
				unix.Renameat2(int(inner.Fd()), "secret", int(inner.Fd()), "link", unix.RENAME_EXCHANGE),
			} {
				if err != nil {
					t.Error(err)
				}
			}
		}
	})
	for range 200 {
		_ = f.status(procWrite, writing(file, 0, "inside"))
		_ = f.status(procSetattr, text(file), withMode(0o666), words(0))
		_ = f.status(procCreate, text(dir), text("secret"), words(createUnchecked), withSize(3))
		_ = f.status(procCreate, text(dir), text("new"), words(createUnchecked), noAttributes)
		if _, r := f.callProgram(programNFS, procRead, reading(file)); strings.Contains(string(r.rest), "secret") {
			t.Fatal("the file outside was read")
		}
	}
}

func TestAForgedHandleIsRefused(t *testing.T) {
	f := serve(t)
	f.put("file", "")
	file := f.lookup("file")
	f.guardOutside()
	searched := f.searches(func() {
		for bit := range 8 * len(file) {
			forged := []byte(file)
			forged[bit/8] ^= 1 << (bit % 8)
			equal(t, "a changed handle", f.status(procGetattr, text(string(forged))), statusStale)
		}
		equal(t, "a short handle", f.status(procGetattr, text(file[:8])), statusBadHandle)
	})
	equal(t, "a search", searched, false)

	// A client that knew the share's ID could sign a handle for any inode.
	for i, path := range []string{"..", "../outside", "../outside/secret"} {
		fd, err := unix.Open(f.path(path), pathFlags, 0)
		check(t, err)
		outside, err := f.server.folder.newNode(fd)
		check(t, err)
		signing := call{server: f.server}
		signing.putHandle(outside)
		outside.close()
		searched := f.searches(func() { f.allFail(path, callsOnContent(string(signing.out.data[4:]))) })
		equal(t, "a search for "+path, searched, i == 0)
	}

	f.share.ID = "another"
	f.restart()
	equal(t, "another share's handle", f.status(procGetattr, text(file)), statusStale)
}

func TestNoDeviceOrSetIDFileIsMade(t *testing.T) {
	f := serve(t)
	for _, kind := range []uint32{typeBlockDevice, typeCharacterDevice} {
		// Even a process with no capability may make the character device 0:0.
		equal(t, "making a device", f.status(procMknod, text(f.root), text("device"), words(kind), noAttributes, words(0, 0)), statusNotPermitted)
	}
	file := f.create(f.root, "file", 0o6755)
	equal(t, "a new file's mode", f.mode("file"), 0o755)
	f.ok(procSetattr, text(file), withMode(0o6775), words(0))
	equal(t, "the mode after chmod", f.mode("file"), 0o775)
	f.ok(procMkdir, text(f.root), text("dir"), withMode(0o7777))
	equal(t, "a new directory's mode", f.mode("dir"), 0o1777)
	f.ok(procMknod, text(f.root), text("fifo"), words(typeFIFO), withMode(unix.S_IFCHR|0o6666))
	equal(t, "a new FIFO's mode", f.stat("fifo").Mode, unix.S_IFIFO|0o666)

	for _, mode := range []uint32{0o6755, 0o2644, 0o4555} {
		for _, r := range []request{
			{procWrite, []argument{writing(file, 0, "bad")}},
			{procSetattr, []argument{text(file), withSize(1), words(0)}},
			{procCreate, []argument{text(f.root), text("file"), words(createUnchecked), withSize(0)}},
		} {
			check(t, unix.Chmod(f.path("file"), mode))
			equal(t, "linking it", f.status(procLink, text(file), text(f.root), text("kept")), statusNotPermitted)
			f.ok(r.procedure, r.arguments...)
			equal(t, fmt.Sprint("the mode after procedure ", r.procedure), f.mode("file"), mode&0o777)
		}
	}
}

func TestTheHostsFIFOsAndDevicesAreNeverOpened(t *testing.T) {
	for name, kind := range map[string]uint32{"fifo": unix.S_IFIFO, "device": unix.S_IFCHR} {
		t.Run(name, func(t *testing.T) {
			f := serve(t)
			if err := unix.Mknod(f.path(name), kind|0o600, 0); err != nil {
				t.Skip("this file system takes no such file:", err)
			}
			// An open that was tried would succeed on the FIFO, and give another status for the device.
			for _, r := range callsOnContent(f.lookup(name))[:4] {
				if got := f.status(r.procedure, r.arguments...); got != statusInvalid && got != statusNotPermitted {
					t.Errorf("procedure %d: %v", r.procedure, got)
				}
			}
			f.allFail(name, callsOnContent(f.lookup(name)))
			equal(t, "creating over it", f.status(procCreate, text(f.root), text(name), words(createUnchecked), withSize(0)), statusExists)
		})
	}
}

func TestAReadOnlyShareNeverChanges(t *testing.T) {
	f := newFolder(t)
	f.share.ReadOnly = true
	f.put("file", "content")
	f.put("dir/file", "")
	f.restart()
	file := f.lookup("file")
	before := describeTree(t, f.dir, true)

	requests := callsOnContent(file)[1:4]
	requests = append(requests, request{procSetattr, []argument{text(file), withMode(0o777), words(0)}})
	for _, name := range []string{"new", "file", "dir"} {
		requests = append(requests, f.callsOnName(f.root, name)[1:]...)
	}
	for _, r := range requests {
		equal(t, fmt.Sprint("procedure ", r.procedure), f.status(r.procedure, r.arguments...), statusReadOnly)
	}
	f.user = user{0, 0}
	r := f.ok(procAccess, text(file), words(0x3f))
	r.optionalAttributes()
	equal(t, "root's rights", r.uint32(), accessRead)
	equal(t, "the content", f.read(file), "content")
	equal(t, "the folder", describeTree(t, f.dir, true), before)

	check(t, os.Chmod(f.path("file"), 0))
	ctime := f.stat("file").Ctim
	_ = f.status(procRead, reading(file))
	equal(t, "the ctime of an unreadable file", f.stat("file").Ctim, ctime)
}

//go:build linux

package nfs

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheClientsUserOwnsWhatItSees(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	equal(t, "the owner under /", f.getattr(file).owner, f.user)

	f.root = f.mount(ExportPath(502, 80))
	file = f.lookup("file")
	f.user = user{0, 0}
	f.restart()
	f.ok(procSetattr, text(file), withOwner(7), words(0))
	equal(t, "the owner that root sees", f.getattr(file).owner, user{502, 80})
	equal(t, "the owner on the host", int(f.stat("file").Uid), os.Geteuid())

	for _, path := range []string{"", "/file", "/..", "/owner/1", "/owner/1/2/..", "/owner/-1/2"} {
		got, _ := f.callProgram(programMount, procMount, text(path))
		equal(t, "mounting "+path, got, statusNoEntry)
	}
}

func TestAFileMadeReadOnlyCanStillBeWritten(t *testing.T) {
	f := serve(t)
	for _, mode := range []uint32{0o444, 0} {
		name := fmt.Sprint(mode)
		file := f.create(f.root, name, mode)
		f.ok(procWrite, writing(file, 0, "before, "))
		f.restart()
		f.ok(procWrite, writing(file, 8, "after!"))
		f.ok(procSetattr, text(file), withSize(13), words(0))
		f.ok(procCommit, text(file), hyper(0), words(0))
		equal(t, "the content", f.read(file), "before, after")
		equal(t, "the mode", f.mode(name), mode)

		r := f.ok(procAccess, text(file), words(accessModify))
		r.optionalAttributes()
		equal(t, "the right to open it for writing", r.uint32(), 0)
	}
}

func TestExclusiveCreate(t *testing.T) {
	f := serve(t)
	lock := func(verifier uint64) []argument {
		return []argument{text(f.root), text("lock"), words(createExclusive), hyper(verifier)}
	}
	first := f.ok(procCreate, lock(1)...).newHandle()
	f.restart()
	equal(t, "the handle from a repeated call", f.ok(procCreate, lock(1)...).newHandle(), first)
	equal(t, "another's call", f.status(procCreate, lock(2)...), statusExists)
	equal(t, "a guarded create", f.status(procCreate, text(f.root), text("lock"), words(createGuarded), noAttributes), statusExists)
}

func TestAnUncheckedCreateOnlyTruncates(t *testing.T) {
	f := serve(t)
	f.put("file", "old")
	f.ok(procCreate, text(f.root), text("file"), words(createUnchecked), withMode(0o777))
	equal(t, "the content", f.content("file"), "old")
	equal(t, "the mode", f.mode("file"), 0o600)
	f.ok(procCreate, text(f.root), text("file"), words(createUnchecked), withSize(0))
	equal(t, "the content", f.content("file"), "")
}

func TestTimesAreExactAndGuarded(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	f.ok(procSetattr, text(file), withMtime(1e9, 123456789), words(0))
	equal(t, "the time", f.stat("file").Mtim, unix.Timespec{Sec: 1e9, Nsec: 123456789})
	ctime := f.getattr(file).ctime
	equal(t, "with a wrong guard", f.status(procSetattr, text(file), withMode(0o600), words(1), hyper(ctime+1)), statusNotInSync)
	equal(t, "the mode", f.mode("file"), 0o644)
	f.ok(procSetattr, text(file), withMode(0o600), words(1), hyper(ctime))
}

func TestEachChangeTellsItsBeforeAndAfter(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	root := text(f.root)
	made := func(r *reply) { r.newHandle() }
	for _, step := range []struct {
		changed   string
		procedure uint32
		arguments []argument
		skip      func(*reply)
	}{
		{file, procWrite, []argument{writing(file, 0, "data")}, nil},
		{file, procSetattr, []argument{text(file), withSize(1), words(0)}, nil},
		{f.root, procCreate, []argument{root, text("a"), words(createGuarded), noAttributes}, made},
		{f.root, procMkdir, []argument{root, text("b"), noAttributes}, made},
		{f.root, procSymlink, []argument{root, text("c"), noAttributes, text("a")}, made},
		{f.root, procMknod, []argument{root, text("d"), words(typeFIFO), noAttributes}, made},
		{f.root, procLink, []argument{text(file), root, text("e")}, func(r *reply) { r.optionalAttributes() }},
		{f.root, procRename, []argument{root, text("a"), root, text("f")}, nil},
		{f.root, procRemove, []argument{root, text("f")}, nil},
		{f.root, procRmdir, []argument{root, text("b")}, nil},
	} {
		// An old time makes the two differ, however coarse the clock is.
		f.ok(procSetattr, text(step.changed), withMtime(1, 0), words(0))
		want := f.getattr(step.changed).version
		r := f.ok(step.procedure, step.arguments...)
		if step.skip != nil {
			step.skip(r)
		}
		before, after := r.change()
		equal(t, fmt.Sprint("before procedure ", step.procedure), before, want)
		equal(t, fmt.Sprint("after procedure ", step.procedure), after, f.getattr(step.changed).version)
	}
}

// A client drops its cache of a file unless each write's before is another's after.
func TestParallelWritesFormOneChain(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o444)
	const writes = 200
	balance := map[version]int{f.getattr(file).version: 1}
	var calls []byte
	for i := range uint64(writes) {
		calls = append(calls, record(f.message(programNFS, procWrite, writing(file, i, "x")))...)
	}
	f.send(calls)
	for range writes {
		r := f.receive()
		equal(t, "the status", status(r.uint32()), statusOK)
		before, after := r.change()
		balance[before]--
		balance[after]++
	}
	balance[f.getattr(file).version]--
	for v, count := range balance {
		equal(t, fmt.Sprint("afters less befores of ", v), count, 0)
	}
	equal(t, "the content", f.content("file"), strings.Repeat("x", writes))
	equal(t, "the mode", f.mode("file"), 0o444)
}

func TestSyncedDataIsOnTheDisk(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	opened, err := os.Open(f.path("file"))
	check(t, err)
	defer opened.Close()
	pagesNotOnDisk := func() uint64 {
		var pages unix.Cachestat_t
		if err := unix.Cachestat(uint(opened.Fd()), &unix.CachestatRange{}, &pages, 0); err != nil {
			t.Skip("counting a file's dirty pages needs Linux 6.5:", err)
		}
		return pages.Dirty + pages.Writeback
	}
	for _, r := range []request{
		{procCommit, []argument{text(file), hyper(0), words(0)}},
		{procWrite, []argument{text(file), hyper(0), words(4, fileSync), text("data")}},
		{procWrite, []argument{text(file), hyper(0), words(4, dataSync), text("data")}},
	} {
		f.ok(procWrite, writing(file, 0, "data"))
		if pagesNotOnDisk() == 0 {
			t.Skip("this file system shows no dirty pages")
		}
		f.ok(r.procedure, r.arguments...)
		equal(t, fmt.Sprint("pages in memory alone after procedure ", r.procedure), pagesNotOnDisk(), 0)
	}
}

func TestTheWriteVerifierChangesAtARestart(t *testing.T) {
	f := serve(t)
	file := f.create(f.root, "file", 0o644)
	commit := func() uint64 {
		r := f.ok(procCommit, text(file), hyper(0), words(0))
		r.change()
		return r.uint64()
	}
	r := f.ok(procWrite, writing(file, 0, "data"))
	r.change()
	r.fixed(2 * 4)
	written := r.uint64()
	equal(t, "the verifier", commit(), written)
	f.restart()
	equal(t, "the verifier is the same after a restart", commit() == written, false)
}

func TestAListingKeepsItsLimitAndItsPlace(t *testing.T) {
	for _, procedure := range []uint32{procReaddir, procReaddirplus} {
		f := serve(t)
		const files = 300
		name := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", i%250)) }
		for i := range files {
			f.put(name(i), "")
		}
		equal(t, "with no room for an entry", f.status(procedure, text(f.root), hyper(0), hyper(0), words(110, 110)), statusTooSmall)

		// As rm -r does, remove what was listed before asking for more.
		seen := map[string]int{}
		for cookie, page := uint64(0), uint32(0); ; page++ {
			entries, end := f.list(procedure, f.root, cookie, 600+37*page)
			for _, found := range entries {
				seen[found.name]++
				cookie = found.cookie
				if strings.Trim(found.name, ".") != "" {
					equal(t, "the id of "+found.name, found.id, f.stat(found.name).Ino)
					f.ok(procRemove, text(f.root), text(found.name))
				}
			}
			if end {
				break
			}
			if page == 5 {
				f.restart()
			}
		}
		for i := range files {
			equal(t, "times that "+name(i)+" was listed", seen[name(i)], 1)
		}
	}
}

//go:build linux

package nfs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestHandlesOutliveRenamesAndRestarts(t *testing.T) {
	f := serve(t)
	f.put("a/b/file", "content")
	f.put("other/file", "")
	file := f.lookup("a/b/file")
	for _, step := range []struct {
		what     string
		act      func()
		path     string
		searches bool
	}{
		{"the client's rename", func() { f.ok(procRename, text(f.lookup("a")), text("b"), text(f.root), text("c")) }, "c/file", false},
		{"the host's rename of a directory", func() { check(t, os.Rename(f.path("c"), f.path("d"))) }, "d/file", false},
		{"the host's rename of the file", func() { check(t, os.Rename(f.path("d/file"), f.path("d/new"))) }, "d/new", false},
		{"the use of many other files", f.forgetNames, "d/new", false},
		{"a hard link that came and went", func() {
			f.ok(procLink, text(file), text(f.root), text("link"))
			f.ok(procRemove, text(f.root), text("link"))
		}, "d/new", false},
		{"the host's move", func() { check(t, os.Rename(f.path("d/new"), f.path("other/file"))) }, "other/file", true},
		{"a restart", f.restart, "other/file", true},
	} {
		step.act()
		searched := f.searches(func() { equal(t, "the content after "+step.what, f.read(file), "content") })
		equal(t, "a search after "+step.what, searched, step.searches)
		equal(t, "the handle after "+step.what, f.lookup(step.path), file)
	}
}

// A client renames an open file aside before it renames another over it.
func TestRenameOverAnOpenFile(t *testing.T) {
	f := serve(t)
	f.put("file", "old")
	f.put("new", "new")
	f.put("newer", "newer")
	old, replacement := f.lookup("file"), f.lookup("new")
	f.ok(procRename, text(f.root), text("file"), text(f.root), text(".nfs1"))
	f.ok(procRename, text(f.root), text("new"), text(f.root), text("file"))
	equal(t, "the open file", f.read(old), "old")
	equal(t, "its replacement", f.read(replacement), "new")

	f.ok(procRename, text(f.root), text("newer"), text(f.root), text("file"))
	searched := f.searches(func() { equal(t, "a replaced file", f.status(procGetattr, text(replacement)), statusStale) })
	equal(t, "a search", searched, false)
}

func TestAReusedInodeIsStale(t *testing.T) {
	f := serve(t)
	for range 200 {
		f.put("file", "old")
		old, inode := f.lookup("file"), f.stat("file").Ino
		check(t, os.Remove(f.path("file")))
		f.put("file", "new")
		if f.stat("file").Ino != inode {
			continue
		}
		equal(t, "a write by the old handle", f.status(procWrite, writing(old, 0, "bad")), statusStale)
		f.restart()
		equal(t, "the same after a restart", f.status(procWrite, writing(old, 0, "bad")), statusStale)
		equal(t, "the new file", f.read(f.lookup("file")), "new")
		return
	}
	t.Skip("this file system did not reuse an inode")
}

func TestOneSearchAnswersForAllLostHandles(t *testing.T) {
	f := serve(t)
	var deleted, kept []string
	for i := range 20 {
		f.put(fmt.Sprint("deleted/", i), "")
		f.put(fmt.Sprint("kept/", i), "")
		deleted = append(deleted, f.lookup(fmt.Sprint("deleted/", i)))
		kept = append(kept, f.lookup(fmt.Sprint("kept/", i)))
	}
	check(t, os.RemoveAll(f.path("deleted")))
	for range 2 {
		for i := range deleted {
			searched := f.searches(func() {
				equal(t, "a deleted file", f.status(procGetattr, text(deleted[i])), statusStale)
				f.getattr(kept[i])
			})
			equal(t, fmt.Sprint("a search for handle ", i), searched, i == 0)
		}
		f.restart()
	}
}

func TestASearchFindsWhatMovesBehindIt(t *testing.T) {
	f := serve(t)
	f.put("read/file", "")
	f.put("unread/dir/file", "content")
	file := f.lookup("unread/dir/file")
	check(t, os.Rename(f.path("unread"), f.path("../away")))
	f.restart()

	w := f.server.folder.newWalk(0)
	w.deadline = time.Now().Add(maxWalkTime)
	w.index.beginSearch()
	_, err := w.pass(t.Context())
	check(t, err)
	check(t, os.Rename(f.path("../away"), f.path("read/moved")))
	_, err = w.pass(t.Context())
	check(t, err)
	w.index.trustSearch()
	equal(t, "the content", f.read(file), "content")
	equal(t, "the directories on the walk's list", len(w.directories), 4)
}

// TestHandlesFollowRandomMoves has both sides move files and directories about, and the server forget them.
func TestHandlesFollowRandomMoves(t *testing.T) {
	for _, tableSlots := range []int{maxTableSlots, 24} {
		t.Run(fmt.Sprint(tableSlots, " slots"), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, uint64(tableSlots)))
			f := newFolder(t)
			f.tableSlots = tableSlots
			f.restart()
			const directories, files = 8, 40
			var paths, handles []string // the directories come first
			for i := range directories + files {
				path := fmt.Sprint("n", i)
				if i < directories {
					check(t, os.Mkdir(f.path(path), 0o755))
				} else {
					f.put(path, "")
				}
				paths, handles = append(paths, path), append(handles, f.lookup(path))
			}
			for step := range 400 {
				moved, into := random.IntN(len(paths)), random.IntN(directories)
				from, to := paths[moved], filepath.Join(paths[into], fmt.Sprint("s", step))
				switch action := random.IntN(20); {
				case action == 0:
					f.restart()
				case action < 3:
					f.forgetNames()
				case !strings.HasPrefix(to, from+"/"):
					if action < 12 {
						check(t, os.Rename(f.path(from), f.path(to)))
					} else {
						f.ok(procRename, text(f.lookup(filepath.Dir(from))), text(filepath.Base(from)), text(handles[into]), text(filepath.Base(to)))
					}
					for i, path := range paths {
						if strings.HasPrefix(path+"/", from+"/") {
							paths[i] = to + path[len(from):]
						}
					}
				}
				for _, i := range []int{moved, random.IntN(len(paths))} {
					equal(t, fmt.Sprint("step ", step, ": the id of ", paths[i]), f.getattr(handles[i]).id, f.stat(paths[i]).Ino)
				}
			}
		})
	}
}

func TestTheIndexStaysWithinItsBounds(t *testing.T) {
	x := index{root: 1, table: table{maxSlots: 100_000}}
	defer x.table.release()
	dir, name := &node{id: 1}, strings.Repeat("n", maxName)
	add := func(first, last fileID) {
		for id := first; id <= last; id++ {
			x.remember(&node{id: id}, dir, name, int64(id))
		}
	}
	add(2, 66_000)
	for id := fileID(2); id <= 66_000; id++ {
		where, _, _ := x.place(id)
		equal(t, "the place in a table that is two thirds full", where, place{id, 1, int64(id)})
	}
	add(66_001, 110_000)
	equal(t, "the slots", len(x.table.places), 100_000)
	if names := len(x.recent) + len(x.older); names*maxName > 2*maxNameBytes {
		t.Errorf("%d names are remembered", names)
	}
	x.trustSearch()
	for id := fileID(2); id <= 110_000; id++ {
		equal(t, "a displaced file counts as deleted", x.isGone(id), false)
	}
}

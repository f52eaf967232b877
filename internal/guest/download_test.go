package guest

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

const evil = "evil"

func fileEntry(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o666, Size: int64(len(evil))}
}

func folderEntry(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777}
}

func linkEntry(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func archiveOf(t testing.TB, entries ...tar.Header) []byte {
	t.Helper()
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, entry := range entries {
		check(t, archive.WriteHeader(&entry))
		_, err := io.WriteString(archive, evil[:entry.Size])
		check(t, err)
	}
	check(t, archive.Close())
	return buffer.Bytes()
}

func guestThatSends(t *testing.T, kind string, archive []byte, code int) *Client {
	t.Helper()
	return connectTo(t, func(_ string, stdout io.Writer) int {
		_, _ = stdout.Write(append([]byte(kind+"\n"), archive...))
		return code
	})
}

// newHome makes a folder that holds "out", the destination, and things that must not change.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"out/good", "private/good"} {
		check(t, os.MkdirAll(filepath.Join(home, filepath.Dir(name)), 0o700))
		check(t, os.WriteFile(filepath.Join(home, name), []byte("good"), 0o600))
	}
	check(t, os.Symlink("../private", filepath.Join(home, "out/planted")))
	check(t, os.Symlink("../private/good", filepath.Join(home, "out/planted-file")))
	return home
}

func describe(t *testing.T, top string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(name)
			found[name] = info.Mode().String() + string(content)
		}
		return err
	}))
	return found
}

func TestAHostileGuestCannotWriteOutsideTheDestination(t *testing.T) {
	home := newHome(t)
	private := filepath.Join(home, "private")
	before := describe(t, home)
	for name, c := range map[string]struct {
		kind    string
		entries []tar.Header
	}{
		"dot dot":                    {"folder", []tar.Header{fileEntry("../private/good")}},
		"dot dot inside":             {"folder", []tar.Header{folderEntry("a"), fileEntry("a/../../../private/good")}},
		"absolute":                   {"folder", []tar.Header{fileEntry(private + "/good")}},
		"the parent's mode":          {"folder", []tar.Header{folderEntry("..")}},
		"through a link":             {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", private), fileEntry("l/good")}},
		"through a relative link":    {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", "../../private"), fileEntry("./l//good")}},
		"onto a link":                {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", private+"/good"), fileEntry("l")}},
		"a folder onto a link":       {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", private), folderEntry("l")}},
		"a folder onto a near link":  {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", "."), folderEntry("l")}},
		"a link as the top":          {"folder", []tar.Header{linkEntry(tar.TypeSymlink, ".", private)}},
		"a hard link out":            {"folder", []tar.Header{linkEntry(tar.TypeLink, "h", "../../private/good")}},
		"an absolute hard link":      {"folder", []tar.Header{linkEntry(tar.TypeLink, "h", private+"/good")}},
		"through a hard-linked link": {"folder", []tar.Header{linkEntry(tar.TypeSymlink, "l", private), linkEntry(tar.TypeLink, "h", "l"), fileEntry("h/good")}},
		"through an earlier link":    {"folder", []tar.Header{folderEntry("planted"), fileEntry("planted/good")}},
		"a very long name":           {"folder", []tar.Header{fileEntry(strings.Repeat("a/", 3000) + "b")}},
		"a second file":              {"file", []tar.Header{fileEntry("wanted"), fileEntry("good")}},
		"a link for a file":          {"file", []tar.Header{linkEntry(tar.TypeSymlink, "wanted", private)}},
	} {
		for _, job := range []Copy{{From: "wanted/.", To: home + "/out"}, {From: "wanted", To: home + "/out", Exact: true}} {
			err := guestThatSends(t, c.kind, archiveOf(t, c.entries...), 0).Download(t.Context(), job)
			if after := describe(t, home); err == nil || !maps.Equal(before, after) {
				t.Fatalf("%s: got %v, and the files are now %q", name, err, after)
			}
		}
	}
}

func TestADownloadFollowsNoLinkOutOfASharedFolder(t *testing.T) {
	home, err := filepath.EvalSymlinks(newHome(t))
	check(t, err)
	check(t, os.Symlink("out", home+"/alias"))
	t.Chdir(home + "/out")
	download := func(to string) error {
		client := guestThatSends(t, "folder", archiveOf(t, folderEntry("."), fileEntry("good")), 0).Sharing([]string{home + "/out"})
		return client.Download(t.Context(), Copy{From: "wanted", To: to, Exact: true})
	}
	before := describe(t, home)
	for _, to := range []string{"planted", "planted/new/deeper", home + "/out/planted", home + "/alias/planted"} {
		err := download(to)
		if after := describe(t, home); err == nil || !maps.Equal(before, after) {
			t.Fatalf("%s: got %v, and the files are now %q", to, err, after)
		}
	}
	for _, to := range []string{".", "new/deeper", "../beside", home + "/alias/other"} {
		check(t, download(to))
		if content, err := os.ReadFile(to + "/good"); string(content) != evil {
			t.Errorf("%s holds %q (%v)", to, content, err)
		}
	}
}

func TestAGuestChoosesNeitherAFilesNameNorItsPrivileges(t *testing.T) {
	home := newHome(t)
	setUID := fileEntry("../private/good")
	setUID.Mode = 0o6755
	check(t, guestThatSends(t, "file", archiveOf(t, setUID), 0).Download(t.Context(), Copy{From: "/bin/wanted", To: home + "/out"}))
	device := tar.Header{Typeflag: tar.TypeChar, Name: "null", Mode: 0o666, Devmajor: 1, Devminor: 3}
	tree := archiveOf(t, folderEntry("."), device, fileEntry("planted-file"))
	check(t, guestThatSends(t, "folder", tree, 0).Download(t.Context(), Copy{From: ".", To: home + "/out"}))
	after := describe(t, home)
	for name, want := range map[string]string{
		"out": "drwx------", "out/wanted": "-rwxr-xr-xevil", "out/null": "",
		"out/planted-file": "-rw-rw-rw-evil", "private/good": "-rw-------good",
	} {
		if got := after[filepath.Join(home, name)]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestASkippedDeviceIsAWarningOfTheCall(t *testing.T) {
	var events []event.Event
	ctx := event.With(t.Context(), func(e event.Event) { events = append(events, e) })
	archive := archiveOf(t, tar.Header{Typeflag: tar.TypeChar, Name: "null"})
	check(t, guestThatSends(t, "folder", archive, 0).Download(ctx, Copy{From: ".", To: t.TempDir()}))
	if len(events) != 1 || events[0].Kind != event.Warning || !strings.Contains(events[0].Message, `skipped "null"`) {
		t.Errorf("got %+v", events)
	}
}

func TestABrokenDownloadChangesNothing(t *testing.T) {
	home := newHome(t)
	before := describe(t, home)
	whole := archiveOf(t, fileEntry("good"), fileEntry("other"))
	for name, c := range map[string]struct{ length, code int }{
		"cut inside a file":       {514, 0},
		"dropped inside a file":   {514, -1},
		"dropped between files":   {1024, -1},
		"dropped before its exit": {len(whole), -1},
		"tar failed":              {len(whole), 1},
	} {
		client := guestThatSends(t, "folder", whole[:c.length], c.code)
		err := client.Download(t.Context(), Copy{From: ".", To: home + "/out"})
		if after := describe(t, home); err == nil || !maps.Equal(before, after) {
			t.Errorf("%s: got %v, and the files are now %q", name, err, after)
		}
	}
}

func FuzzStage(f *testing.F) {
	f.Add(archiveOf(f, folderEntry("a"), fileEntry("a/b"), linkEntry(tar.TypeLink, "c", "a/b")))
	f.Add(archiveOf(f, linkEntry(tar.TypeSymlink, "l", "../private"), fileEntry("l/good")))
	f.Fuzz(func(t *testing.T, archive []byte) {
		home := newHome(t)
		before := describe(t, home+"/private")
		destination, err := os.OpenRoot(home + "/out")
		check(t, err)
		staged, err := newStage(destination, placement{home + "/out", "."})
		check(t, err)
		if archiveTree(t.Context(), bytes.NewReader(archive))(staged.add) == nil {
			_ = staged.commit()
		}
		check(t, staged.close())
		if entries, _ := os.ReadDir(home); len(entries) != 2 || !maps.Equal(before, describe(t, home+"/private")) {
			t.Error("something outside the destination has changed")
		}
	})
}

func TestCopiesArePlacedAsByCp(t *testing.T) {
	for _, c := range []struct {
		job                  Copy
		fromFolder, toFolder bool
		want                 placement
	}{
		{Copy{From: "a/f", To: "new"}, false, false, placement{".", "new"}},
		{Copy{From: "a/f", To: "dir"}, false, true, placement{"dir", "f"}},
		{Copy{From: "a/f", To: "missing/"}, false, false, placement{"missing/", "f"}},
		{Copy{From: "a/d/", To: "/x/new/"}, true, false, placement{"/x/.", "new"}},
		{Copy{From: "a/d/", To: "dir"}, true, true, placement{"dir", "d"}},
		{Copy{From: "a/d/.", To: "dir"}, true, true, placement{"dir", "."}},
		{Copy{From: "..", To: "dir"}, true, true, placement{"dir", "."}},
		{Copy{From: "/", To: "dir"}, true, true, placement{"dir", "."}},
		{Copy{From: "a/d", To: "dir", Exact: true}, true, true, placement{"dir", "."}},
	} {
		if got := c.job.place(c.job.To, c.fromFolder, c.toFolder); got != c.want {
			t.Errorf("%+v goes to %v, want %v", c.job, got, c.want)
		}
	}
}

func TestNamesThatMacOSConfusesAreRefused(t *testing.T) {
	for _, pair := range [][2]string{{"Makefile", "makefile"}, {"A/x", "a/y"}, {"caf\u00e9", "cafe\u0301"}} {
		names := foldedNames{}
		check(t, names.add(pair[0]))
		check(t, names.add(pair[0]))
		if err := names.add(pair[1]); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%q: %v", pair, err)
		}
	}
}

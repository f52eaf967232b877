package guest

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"cocoon-macos/internal/fault"
)

func TestWhatAGlobPicks(t *testing.T) {
	const listing = "./.h.xml ./a.xml ./b.txt ./e\u0301.log ./r.xml ./r.xml/in.xml ./sub ./sub/c.xml ./[x] "
	for _, c := range []struct{ text, folder, options, want string }{
		{"*.xml", ".", "-maxdepth 1", "./.h.xml ./a.xml ./r.xml "},
		{"out/**/*.xml", "out", "", "./.h.xml ./a.xml ./r.xml ./sub/c.xml "},
		{"/*/?.xml", "/", "-maxdepth 2", "./sub/c.xml "},
		{"~/a b/{a,b}.*", "~/a b", "-maxdepth 1", "./a.xml ./b.txt "},
		{`\[1\]/\[*`, "[1]", "-maxdepth 1", "./[x] "},
		{"\u00e9*", ".", "-maxdepth 1", "./e\u0301.log "},
		{"s*/", ".", "-maxdepth 1 -type d", "./sub "},
		{"*.XML", ".", "-maxdepth 1", ""},
	} {
		g, _ := parseGlob(c.text)
		matches := &matchList{glob: g}
		_, err := io.Copy(matches, iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(listing, " ", "\x00"))))
		check(t, err)
		got := strings.ReplaceAll(matches.names.String(), "\x00", " ")
		if options := strings.Join(g.findOptions(), " "); g.folder != c.folder || options != c.options || got != c.want {
			t.Errorf("%q picks %q from %q with %q, want %+v", c.text, got, g.folder, options, c)
		}
	}
	if _, err := new(matchList).Write(bytes.Repeat([]byte("x"), maxNameLength+1)); err == nil {
		t.Error("a name without an end is kept")
	}
}

func TestAGuestAnswersAGlobOnlyWithMatches(t *testing.T) {
	for name, entries := range map[string][]tar.Header{
		"another file":    {fileEntry("a.xml"), fileEntry("Makefile")},
		"a name outside":  {fileEntry("../a.xml")},
		"through a link":  {linkEntry(tar.TypeSymlink, "a.xml", "../private"), fileEntry("a.xml/good")},
		"an earlier link": {fileEntry("planted/a.xml")},
	} {
		home := newHome(t)
		before := describe(t, home)
		archive := archiveOf(t, entries...)
		client := connectTo(t, func(script string, stdout io.Writer) int {
			switch {
			case strings.Contains(script, "-print0"):
				_, _ = io.WriteString(stdout, "./a.xml\x00")
			case strings.Contains(script, "--null"):
				_, _ = stdout.Write(append([]byte("folder\n"), archive...))
			default:
				return exitMissing
			}
			return 0
		})
		err := client.Download(t.Context(), Copy{From: "**/*.xml", To: home + "/out", IgnoreMissing: true})
		if after := describe(t, home); err == nil || len(after) != len(before) {
			t.Errorf("%s gave %v, and left %q", name, err, after)
		}
	}
}

func TestAnArchiveOfSeveralCopiesLeadsThroughNoLink(t *testing.T) {
	for _, to := range []string{"art/link", "art/link/deeper", "../art", "/art"} {
		archive := NewArchiveWriter(io.Discard)
		first := guestThatSends(t, "folder", archiveOf(t, linkEntry(tar.TypeSymlink, "link", "/etc")), 0)
		check(t, first.DownloadInto(t.Context(), Copy{From: "a", To: "art"}, archive))
		second := guestThatSends(t, "file", archiveOf(t, fileEntry("b")), 0)
		if err := second.DownloadInto(t.Context(), Copy{From: "b", To: to}, archive); fault.KindOf(err) != fault.Invalid {
			t.Errorf("a copy to %s gave %v", to, err)
		}
	}
}

func TestAnArchiveThatWasCutGetsNoEnd(t *testing.T) {
	archive := NewArchiveWriter(io.Discard)
	cut := guestThatSends(t, "folder", archiveOf(t, fileEntry("a"))[:tarBlock+1], 1)
	if cut.DownloadInto(t.Context(), Copy{From: "a", To: "."}, archive) == nil || archive.Close() == nil {
		t.Error("it passes for whole")
	}
}

func TestOnlyAMissingSourceIsIgnored(t *testing.T) {
	home := t.TempDir()
	files := Copy{From: "a", To: home + "/no/folder", IgnoreMissing: true}
	check(t, connectTo(t, func(string, io.Writer) int { return exitMissing }).Download(t.Context(), files))
	if err := guestThatSends(t, "file", archiveOf(t, fileEntry("a")), 0).Download(t.Context(), files); fault.KindOf(err) != fault.NotFound {
		t.Errorf("a missing destination gave %v", err)
	}
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

package build

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
)

// describeCopy returns what one COPY would send and where, or its error.
func describeCopy(files *Context, lines string) string {
	_, actions, err := evaluateAll("FROM base\n"+lines, Request{Context: files})
	if err != nil {
		return err.Error()
	}
	a := actions[len(actions)-1].(*upload)
	var words []string
	for _, file := range a.files {
		words = append(words, file.name+file.text)
		if file.link != "" {
			words = append(words, "->", file.link)
		}
	}
	if a.intoFolder {
		return strings.Join(words, " ") + " into " + a.destination
	}
	return strings.Join(words, " ") + " as " + a.destination
}

func TestWhatCopySends(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.WriteFile(outside, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	files := folderOf(t, map[string]string{
		IgnoreFile: "# a comment\n**/*.o\n/logs\n!logs/keep\n.*\n", "a.txt": "", "b.txt": "", "odd [1].txt": "",
		"src/main.c": "", "src/main.o": "", "src/sub/x": "", "src/out": "->" + outside, "logs/old": "", "logs/keep": "",
		"alias": "->src/sub", "escape": "->" + outside,
	})
	for lines, want := range map[string]string{
		"COPY a.txt b":                  "a.txt as b",
		"COPY /a.txt /opt/":             "a.txt into /opt",
		"COPY ?.txt to":                 "a.txt b.txt into to",
		"WORKDIR ~/app\nCOPY a.txt .":   "a.txt into ~/app",
		"WORKDIR app\nCOPY a.txt ~/b":   "a.txt as ~/b",
		`COPY ["odd [1].txt", "a b"]`:   "odd [1].txt as a b",
		"COPY src to":                   "main.c out -> " + outside + " sub sub/x into to",
		"COPY alias to":                 "x into to",
		"COPY logs to":                  "keep into to",
		"COPY src/main.* to":            "main.c as to",
		"ARG V=1\nCOPY <<F f\n'$V'\nF":  "F'1'\n as f",
		"ARG V=1\nCOPY <<'F' f/\n$V\nF": "F$V\n into f",
		"COPY src/main.o to":            `Dockerfile:2: .dockerignore leaves "src/main.o" out of the context`,
		"COPY *.md to":                  `Dockerfile:2: the context has no "*.md"`,
		"COPY escape to":                `Dockerfile:2: cannot read "escape" in the context: path escapes from parent`,
	} {
		if got := describeCopy(files, lines); got != want {
			t.Errorf("%q gives %q, want %q", lines, got, want)
		}
	}
	if got := describeCopy(files, "COPY . to"); strings.Contains(got, IgnoreFile) || !strings.Contains(got, "src/sub/x") {
		t.Errorf("the whole context gives %q", got)
	}
	if got := describeCopy(folderOf(t, map[string]string{IgnoreFile: "[\n"}), "COPY . to"); !strings.Contains(got, `"[" is not a valid pattern`) {
		t.Errorf("a bad pattern gives %q", got)
	}
}

func TestAnUploadedContextStaysInItsFolderAndIsRemoved(t *testing.T) {
	dir, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	receive := func(entries ...tar.Header) (*Context, error) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, entry := range entries {
			if err := writer.WriteHeader(&entry); err != nil {
				t.Fatal(err)
			}
		}
		_ = writer.Close() // the error is that of an entry which lacks its content
		return ReceiveContext(t.Context(), dir, &archive)
	}
	for _, entries := range [][]tar.Header{
		{{Name: "../a"}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: dir.Root()}, {Name: "link/a"}},
		{{Name: "short", Size: 10}},
		{{Name: "huge", Size: MaxUpload + 1}},
	} {
		if _, err := receive(entries...); fault.KindOf(err) != fault.Invalid {
			t.Errorf("the upload of %s gave %v", entries[0].Name, err)
		}
	}
	files, err := receive(tar.Header{Name: "d/", Typeflag: tar.TypeDir, Mode: 0o555}, tar.Header{Name: "d/e/f", Mode: 0o755},
		tar.Header{Name: "d/g", Typeflag: tar.TypeLink, Linkname: "d/e/f"})
	if err != nil {
		t.Fatal(err)
	}
	if got := describeCopy(files, "COPY d to"); got != "e e/f g into to" {
		t.Errorf("the upload gives %q", got)
	}
	files.Close()
	if left, _ := state.Names(dir.Leases()); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestAMergeSparesLargeLayersAndTheBase(t *testing.T) {
	small := func(changes map[int]int64) []int64 {
		sizes := make([]int64, maxLayers+1)
		for i := range sizes {
			sizes[i] = max(1, changes[i])
		}
		return sizes
	}
	for i, c := range []struct {
		sizes        []int64
		inBase, want int
	}{
		{small(nil), 1, 1},
		{small(map[int]int64{4: 1000}), 1, 5},
		{small(map[int]int64{maxLayers - 2: 1000}), 1, maxLayers - 1},
		{small(map[int]int64{maxLayers: 1000}), 3, 3},
		{small(nil), maxLayers, maxLayers / 2},
	} {
		if got := layersToKeep(c.sizes, c.inBase); got != c.want {
			t.Errorf("case %d keeps %d layers, want %d", i, got, c.want)
		}
	}
}

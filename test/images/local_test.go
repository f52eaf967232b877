package images

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestLocalImages(t *testing.T) {
	t.Parallel()
	h, disk := harness.New(t), remote.Qcow2(t, 1, size.MiB)
	h.Prints("[]", "image", "ls", "-o", "json")
	h.Says(3, `image "base" not found`, "image", "inspect", "base")
	id := h.OK("image", "import", disk, "base")
	h.Prints("copy:1", "image", "tag", id[:19], "copy:1")

	rows := strings.Split(h.OK("image", "list"), "\n")
	if header, row := strings.Fields(rows[0]), strings.Fields(rows[1]); len(rows) != 3 || strings.Join(header, " ") != "NAME TYPE SIZE DIGEST CREATED" ||
		len(row) != len(header) || row[0] != "base:latest" || row[3] != id[:19] {
		t.Errorf("the list is %q", rows)
	}
	inspected := h.OK("image", "inspect", "base")
	for _, field := range []string{`"id": "` + id, `"name": "base:latest"`, `"type": "`, `"size": `, `"created_at": "20`} {
		if !strings.Contains(inspected, field) {
			t.Errorf("no %s in %s", field, inspected)
		}
	}

	saved := filepath.Join(t.TempDir(), "saved.qcow2")
	h.Prints(saved, "image", "save", "copy:1", saved)
	wantDisk(h, "base", saved)

	harness.Check(t, os.WriteFile(filepath.Join(h.Dir, "images", "copy%3A1.json"), []byte("{"), 0o600))
	if list := h.Says(0, "image rm copy:1", "image", "ls").Stdout; !strings.Contains(list, "base:latest") {
		t.Errorf("a damaged record hides the rest: %s", list)
	}
	h.Prints("copy:1", "image", "rm", "copy:1")

	h.OK(harness.Small("create", "mac", "base")...)
	h.Prints("base\nmissing", "image", "rm", "base", "missing")
	h.OK("verify")
	h.OK("vm", "rm", "mac")
	if left := h.Files("layers"); len(left) > 0 {
		t.Errorf("%q outlived the image and its VM", left)
	}
}

func TestBadInputMakesNothing(t *testing.T) {
	t.Parallel()
	h, text := harness.New(t), filepath.Join(t.TempDir(), "notes.qcow2")
	harness.Check(t, os.WriteFile(text, []byte("notes"), 0o600))
	h.Says(2, "not a disk", "image", "import", text, "a")
	h.Says(3, "no file", "image", "import", text+"x", "a")
	h.Says(2, "lower case", "image", "import", text, "Tahoe")
	h.Says(2, "names no registry", "image", "pull", "tahoe:26")
	h.Says(2, "names no registry", "image", "push", "tahoe:26")
	h.Says(2, "64 hex digits", "image", "pull", "--sha256", "abc", "localhost/a")
	h.Says(2, "from 1 to 64", "image", "pull", "--connections", "65", "localhost/a")
	h.Says(2, "--password-stdin", "login", "localhost")
	if _, err := os.Stat(h.Dir); err == nil {
		t.Error("the state directory was made")
	}
}

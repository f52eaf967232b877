package damage

import (
	"os"
	"path/filepath"
	"strings"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// conflict is the exit code of a verb that refuses.
const conflict = 4

// do runs command lines, which must succeed.
func do(h *harness.Host, lines ...string) {
	h.TB.Helper()
	for _, line := range lines {
		h.OK(strings.Fields(line)...)
	}
}

// refused runs command lines, which must each be refused with these words.
func refused(h *harness.Host, words string, lines ...string) {
	h.TB.Helper()
	for _, line := range lines {
		h.Says(conflict, words, strings.Fields(line)...)
	}
}

// wantProblem runs verify, which must fail and print these words.
func wantProblem(h *harness.Host, words ...string) {
	h.TB.Helper()
	said := h.Says(1, "problems found", "verify").Stdout
	for _, want := range words {
		if !strings.Contains(said, want) {
			h.TB.Errorf("verify does not say %q:\n%s", want, said)
		}
	}
}

func wantState(h *harness.Host, name string, want spec.State) {
	h.TB.Helper()
	if got := h.Inspect(name); got.State != want {
		h.TB.Errorf("vm %q is %s (%s), want %s", name, got.State, got.Error, want)
	}
}

func record(h *harness.Host, name string) store.Record {
	h.TB.Helper()
	s := harness.Must[*store.Store](h.TB)(store.Open(h.Dir))
	return harness.Must[store.Record](h.TB)(s.Read(name))
}

func layerPath[Name ~string](h *harness.Host, name Name) string {
	return filepath.Join(h.Dir, "layers", string(name))
}

// write runs a qemu-io command on a stopped VM's system disk, and returns the path of its top.
func write(h *harness.Host, name, command string) string {
	h.TB.Helper()
	top := h.Inspect(name).Disk
	harness.Tool(h.TB, "qemu-io", "-f", "qcow2", "-c", command, top)
	return top
}

func length(h *harness.Host, path string) int64 {
	h.TB.Helper()
	return harness.Must[os.FileInfo](h.TB)(os.Stat(path)).Size()
}

// cut takes bytes off the end of a file.
func cut(h *harness.Host, path string, bytes int64) {
	h.TB.Helper()
	harness.Check(h.TB, os.Chmod(path, 0o600))
	harness.Check(h.TB, os.Truncate(path, length(h, path)-bytes))
}

// flip inverts the lowest bit of one byte of a file. A second call undoes that.
func flip(h *harness.Host, path string, offset int64) {
	h.TB.Helper()
	file := harness.Must[*os.File](h.TB)(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	value := make([]byte, 1)
	harness.Must[int](h.TB)(file.ReadAt(value, offset))
	value[0] ^= 1
	harness.Must[int](h.TB)(file.WriteAt(value, offset))
}

package images

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestSaveNeedsNoWritableStateDirectory(t *testing.T) {
	t.Parallel()
	disk := remote.Qcow2(t, 1, size.MiB)
	// Each script runs in the small file system's namespace, with its mount point as $0.
	const useUpInodes = `mount -o remount,nr_inodes=200 "$0" && i=0 && while true >"$0/filler$i"; do i=$((i+1)); done`
	for name, script := range map[string]string{
		"full":                      `! cat /dev/zero >"$0/filler"`,
		"no inodes":                 useUpInodes,
		"only an inode for a lease": useUpInodes + ` && rm "$0/filler0"`,
		"read-only":                 `mount -o remount,ro "$0"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			small := harness.SmallDisk(t, 16*size.MiB)
			var keeper int
			var mountPoint string
			harness.Must[int](t)(fmt.Sscanf(small, "/proc/%d/root%s", &keeper, &mountPoint))
			temporary := t.TempDir()
			h := harness.New(t).With("COCOON_MACOS_HOME="+mountPoint+"/state", "TMPDIR="+temporary)
			h.Dir = small + "/state" // as the test sees it
			h.Prefix = []string{"nsenter", "--target", fmt.Sprint(keeper), "--user", "--mount", "--preserve-credentials"}

			h.OK("image", "import", disk, "base")
			h.OK(append(harness.Small("create", "mac", "base"), "--storage", "16M")...)
			h.OK("vm", "commit", "mac", "layered")
			if layers := harness.JSON[image.View](h, "image", "inspect", "layered").Layers; len(layers) != 2 {
				t.Fatalf("the image has the layers %v, want two", layers)
			}
			server := h.Serve()
			line := slices.Concat(h.Prefix, []string{"sh", "-c", script, mountPoint})
			if output, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			if h.Run("image", "import", disk, "other").Code == 0 {
				t.Fatal("the state directory can still be written")
			}

			for _, ref := range []string{"base", "layered"} {
				folder := t.TempDir()
				saved := filepath.Join(folder, "saved.qcow2")
				h.OK("image", "save", ref, saved)
				remote.QEMUImg(t, "compare", "-f", "qcow2", "-F", "qcow2", saved, disk)

				response := harness.Must[*http.Response](t)(server.Do(t.Context(), "POST /v1/images/save", strings.NewReader(`{"ref": "`+ref+`"}`)))
				body := harness.Must[[]byte](t)(io.ReadAll(response.Body))
				harness.Check(t, response.Body.Close())
				if response.StatusCode != http.StatusOK {
					t.Fatalf("the download of %s gave %d %s", ref, response.StatusCode, body)
				}
				harness.Check(t, os.WriteFile(saved, body, 0o600))
				remote.QEMUImg(t, "compare", "-f", "qcow2", "-F", "qcow2", saved, disk)

				beside, _ := os.ReadDir(folder)
				left, _ := os.ReadDir(temporary)
				if len(beside) != 1 || len(left) != 0 {
					t.Errorf("saving %s left %v and %v", ref, beside, left)
				}
			}
		})
	}
}

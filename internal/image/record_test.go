package image

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/state"
)

func FuzzRecord(f *testing.F) {
	good := `{"version":1,"name":"base:latest","layers":["sha256-` + strings.Repeat("a", 64) + `.qcow2"],"size":1,"virtual_size":512,"created":"2026-01-01T00:00:00Z"}`
	for _, seed := range []string{good, good[:40], strings.Replace(good, `:1,`, `:2,`, 1), strings.Replace(good, "sha256-", "../", 1), `{"version":1}`} {
		f.Add([]byte(seed))
	}
	dir, err := state.Open(f.TempDir())
	if err != nil || dir.Init() != nil {
		f.Fatal("cannot make a state directory")
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(keyOf("base:latest").path(dir), data, 0o600))
		images, problems, err := readAll(dir)
		must(t, err)
		// A record is used or reported, never passed over: its layers would be collected.
		if roots, err := Roots(dir); (err != nil) != (len(problems) > 0) || err == nil && len(roots) == 0 {
			t.Errorf("the roots are %q (%v), and the problems %q", roots, err, problems)
		}
		for _, img := range images {
			if img.Name != "base:latest" || img.Digest().Validate() != nil {
				t.Errorf("listed %+v", img)
			}
			for _, name := range img.Layers {
				if filepath.Base(string(name)) != string(name) {
					t.Errorf("the layer %q is outside the store", name)
				}
			}
		}
	})
}

// Package build tests `image build` with the real binary.
package build

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// project is a context, and a host that builds it.
type project struct {
	*harness.Host
	folder string
	flags  []string // of every build
}

func newProject(h *harness.Host, flags ...string) project {
	flags = append(flags, "--cpus", "2", "--memory", "512", "--wait-timeout", harness.Patience.String())
	return project{h, h.TB.TempDir(), flags}
}

func (p project) write(name, content string) {
	p.TB.Helper()
	path := filepath.Join(p.folder, name)
	harness.Check(p.TB, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(p.TB, os.WriteFile(path, []byte(content), 0o644))
}

// build writes the Dockerfile, and returns the arguments that build it as the image app.
func (p project) build(dockerfile string, flags ...string) []string {
	p.TB.Helper()
	p.write("Dockerfile", dockerfile)
	return slices.Concat([]string{"image", "build", "-t", "app", p.folder}, p.flags, flags)
}

// withoutQEMU returns the same project on a host where no VM can start.
func (p project) withoutQEMU() project {
	p.Host = p.WithQEMUWrapper("exit 1")
	return p
}

package mounts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/test/harness"
)

// sharing is the running VM "mac", which has the host's folder as src.
type sharing struct {
	*harness.Host
	folder string
}

func newSharing(t *testing.T, h *harness.Host, flags ...string) sharing {
	t.Helper()
	s := sharing{h, t.TempDir()}
	s.write("greeting", "hello")
	s.WarmClone("mac", append(flags, "-v", s.folder+":src")...)
	return s
}

func (s sharing) path(name string) string { return filepath.Join(s.folder, name) }

func (s sharing) write(name, content string) {
	s.TB.Helper()
	harness.Check(s.TB, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	harness.Check(s.TB, os.WriteFile(s.path(name), []byte(content), 0o644))
}

// holds checks the trimmed content of a file on the host.
func (s sharing) holds(name, want string) {
	s.TB.Helper()
	if got := strings.TrimSpace(string(harness.Must[[]byte](s.TB)(os.ReadFile(s.path(name))))); got != want {
		s.TB.Errorf("the host's %s holds %q, want %q", name, got, want)
	}
}

// sees runs a script in the guest, which must succeed with this trimmed output.
func (s sharing) sees(want, script string) {
	s.TB.Helper()
	s.Prints(want, "vm", "exec", "mac", "--", "sh", "-ec", script)
}

func (s sharing) machine() state.Machine {
	return state.Machine(filepath.Join(s.Dir, "machines", "mac"))
}

func (s sharing) servers() []supervisor.MountServer {
	s.TB.Helper()
	return harness.Must[supervisor.Run](s.TB)(supervisor.ReadRun(s.machine())).Mounts
}

// occupy starts a program that stays in one of the guest's folders, and returns the script that ends it.
func (s sharing) occupy(folder string) string {
	s.TB.Helper()
	pid := s.Shell("mac", `trap "" HUP; cd `+folder+`; sleep 9999 </dev/null >/dev/null 2>&1 & echo $!`)
	return ending(pid)
}

// ending returns a script that ends one of the guest's programs, and waits until that has let go of its folder.
func ending(pid string) string {
	return "kill " + pid + "; while [ -e /proc/" + pid + "/cwd ]; do :; done"
}

type step struct {
	name string
	run  func(*testing.T, sharing)
}

func (s sharing) runSteps(t *testing.T, steps []step) {
	for _, each := range steps {
		t.Run(each.name, func(t *testing.T) { each.run(t, sharing{s.In(t), s.folder}) })
	}
}

package lazy

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const nbdURL = "nbd+unix:///?socket=nbd.sock"

// serve begins the download, and keeps its fetcher from ending. It returns a way to run a client of the NBD server.
func (s site) serve() (client func(program string, args ...string) *exec.Cmd) {
	s.OK(harness.Small("create", "mac", s.ref, "--lazy")...)
	key := s.Files("downloads")[0]
	state := harness.Must[*store.Store](s.TB)(store.Open(s.Dir))
	conn := harness.Must[*lazy.Conn](s.TB)(state.Downloads.Open(s.TB.Context(), lazy.Key(key)))
	s.TB.Cleanup(conn.Close)
	return func(program string, args ...string) *exec.Cmd {
		if _, err := exec.LookPath(program); err != nil {
			s.TB.Skipf("%s is not installed", program)
		}
		cmd := exec.Command(program, args...)
		cmd.Dir = filepath.Join(s.Dir, "downloads", key)
		return cmd
	}
}

func TestNBDServesTheRightBytesUnderEachFault(t *testing.T) {
	p := publish(t, 1)
	want := harness.Must[[]byte](t)(os.ReadFile(p.disk))
	faults := remote.Survivable()
	faults["wrong bytes now and then"] = remote.Times(3, remote.Corrupt)
	faults["a silent connection"] = remote.Times(1, remote.HangAfter(1000))
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := p.site(t)
			s.Host = s.Plain() // other tests look for races, and these are many
			open := make(chan struct{})
			s.registry.Misbehave(remote.When(isFor(s.manifest.Layers[1:]), remote.Both(remote.Until(open), fault)))
			client := s.serve()
			compare := s.Start(client("qemu-img", "compare", "-f", "qcow2", "-F", "qcow2", nbdURL, p.disk))
			copied := s.Start(client("nbdcopy", nbdURL, "-"))
			close(open)
			if result := compare.Result(); result.Code != 0 {
				t.Errorf("qemu-img compare: %+v", result)
			}
			if result := copied.Result(); result.Code != 0 || !bytes.Equal([]byte(result.Stdout), want) {
				t.Errorf("nbdcopy exited with %d, and gave %d bytes that are not the layer's %d: %s", result.Code, len(result.Stdout), len(want), result.Stderr)
			}
		})
	}
}

func TestNBDIsReadOnly(t *testing.T) {
	s := publish(t, 1).site(t)
	defer s.holdBackTail()()
	client := s.serve()
	if result := s.Start(client("nbdinfo", "--list", nbdURL)).Result(); !strings.Contains(result.Stdout, "is_read_only: true") {
		t.Errorf("nbdinfo: %+v", result)
	}
	if result := s.Start(client("qemu-io", "-f", "raw", "-c", "write 0 512", nbdURL)).Result(); result.Code == 0 {
		t.Errorf("qemu-io wrote to the layer: %+v", result)
	}
}

package network

import (
	"bufio"
	"io"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

// startTalking returns once a command has printed a line. Its input stays open.
func (s site) startTalking(args ...string) *harness.Running {
	s.TB.Helper()
	cmd := s.Command(args...)
	harness.Must[io.WriteCloser](s.TB)(cmd.StdinPipe())
	output := bufio.NewReader(harness.Must[io.ReadCloser](s.TB)(cmd.StdoutPipe()))
	running := s.Start(cmd)
	if _, err := output.ReadString('\n'); err != nil {
		s.TB.Fatalf("%q printed no line: %+v", args, running.Result())
	}
	return running
}

// Behind a TAP, no packet tells a connection that its VM has died.
func TestWorkInAGuestEndsWithItsVM(t *testing.T) {
	s := newBootingSite(t, "ip link add br0 up type bridge; ip addr add 10.8.0.1/24 dev br0")
	serveLeases(s.machine, "br0", "10.8.0.77")
	const script = "echo begun; exec sleep 3600"
	job := harness.Small("run", "mac", harness.Standin(t), "--net", "bridge", "--bridge", "br0", "--rm")
	running := map[string]*harness.Running{"a job": s.startTalking(append(job, "--", "sh", "-c", script)...)}
	running["a command"] = s.startTalking("vm", "exec", "mac", "--", "sh", "-c", script)
	running["OpenSSH's proxy"] = s.startTalking("vm", "ssh-proxy", "mac")

	upload := s.Command("vm", "cp", "-", "mac:stalled")
	harness.Must[io.WriteCloser](t)(upload.StdinPipe())
	running["a copy"] = s.Start(upload)
	harness.Eventually(t, "the copy to begin", func() bool { return s.Run("vm", "exec", "mac", "--", "test", "-d", "stalled").Code == 0 })

	harness.Kill(t, s.qemu("mac"), syscall.SIGKILL)
	for name, work := range running {
		if result := work.Result(); result.Code <= 0 || !strings.Contains(result.Stderr, `vm "mac" ended (`) {
			t.Errorf("%s gave %+v", name, result)
		}
	}
	s.NoVMLeft()
}

package mounts

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// Exit codes.
const (
	failed   = 1
	invalid  = 2
	notFound = 3
	conflict = 4
)

func TestAMountsLife(t *testing.T) {
	t.Parallel()
	newSharing(t, harness.New(t), "--egress", "none").runSteps(t, []step{
		{"there after the wait", thereAfterTheWait},
		{"helpers die", helpersDie},
		{"busy", busy},
		{"a mount that fails", failedMount},
		{"suspend, clone and resume", suspendCloneResume},
		{"reboot", reboot},
	})
}

// A command would mount the folder itself, so this asks the host.
func thereAfterTheWait(t *testing.T, s sharing) {
	if !supervisor.Mounted(s.machine()) {
		t.Error("the start returned before the guest had mounted")
	}
	s.sees("hello", "cat src/greeting")
}

// One file stays open while each helper is killed in turn.
func helpersDie(t *testing.T, s sharing) {
	writer := s.Shell("mac", `trap "" HUP; mkfifo lines; cat <>lines >src/log 2>/dev/null & echo $!`)
	add := func(line string) { s.Shell("mac", "echo "+line+" >lines; touch src/"+line) }
	add("first")
	harness.Kill(t, s.servers()[0].Process, syscall.SIGKILL)
	add("server")
	network := s.Network("mac")
	harness.Kill(t, network, syscall.SIGKILL)
	harness.Eventually(t, "a new network process", func() bool {
		return harness.Must[supervisor.Run](t)(supervisor.ReadRun(s.machine())).Network != network
	})
	add("network")
	harness.Kill(t, s.Supervisor("mac"), syscall.SIGKILL)
	add("supervisor")
	s.OK("vm", "start", "mac")
	harness.Kill(t, s.servers()[0].Process, syscall.SIGKILL)
	add("adopted")
	s.Shell("mac", "until grep -q adopted src/log; do :; done; "+ending(writer))
	s.holds("log", "first\nserver\nnetwork\nsupervisor\nadopted")
}

func busy(t *testing.T, s sharing) {
	s.OK("vm", "mount", "mac", t.TempDir()+":extra")
	server := s.servers()[1].Process
	leave := s.occupy("extra")
	s.Says(conflict, "--force", "vm", "unmount", "mac", "extra")
	s.Says(conflict, "is using it", "vm", "suspend", "mac")
	s.sees("hello", "touch extra/works; cat src/greeting")
	s.OK("vm", "unmount", "--force", "mac", "extra")
	s.sees("", leave+"; ls extra")
	if server.Alive() || len(s.Inspect("mac").Mounts) != 1 {
		t.Errorf("the mount or its server is left: %q", s.Inspect("mac").Mounts)
	}
}

func failedMount(t *testing.T, s sharing) {
	s.Shell("mac", "touch file")
	s.Says(failed, "Not a directory", "vm", "mount", "mac", t.TempDir()+":file/below")
	s.Says(failed, "is a mount already", "vm", "mount", "mac", t.TempDir()+":/Users/cocoon/src")
	s.Says(failed, "would hide the home folder", "vm", "mount", "mac", t.TempDir()+":/Users")
	if len(s.Inspect("mac").Mounts) != 1 || len(s.servers()) != 1 {
		t.Errorf("the mount or its server is left: %q", s.Inspect("mac").Mounts)
	}
}

func suspendCloneResume(t *testing.T, s sharing) {
	server := s.servers()[0].Process
	s.OK("vm", "suspend", "mac")
	if server.Alive() {
		t.Error("the server outlives its VM")
	}
	// The job's last write stays in the guest's cache, since a program holds the file open and nothing closes a copy of it.
	out := sharing{s.Host, t.TempDir()}
	s.Prints("1", "vm", "clone", "--warm", "--rm", "mac", "-v", out.folder+":out", "--", "sh", "-c", `
		mount | grep -c nfs; ls src; trap "" HUP; mkfifo results
		cat <>results >out/result 2>/dev/null & echo cached >results
		until grep -q 'pos:.7' /proc/$!/fdinfo/1; do :; done`)
	out.holds("result", "cached")

	s.OK("vm", "start", "mac")
	harness.Eventually(t, "the supervisor to have the guest mount", func() bool { return supervisor.Mounted(s.machine()) })
	s.sees("hello", "cat src/greeting")
}

func reboot(t *testing.T, s sharing) {
	s.Run("vm", "exec", "--sudo", "mac", "--", "shutdown", "-r", "now") // it drops the connection
	harness.Eventually(t, "the guest to reset", func() bool { return !supervisor.Mounted(s.machine()) })
	harness.Eventually(t, "the supervisor to have the guest mount", func() bool { return supervisor.Mounted(s.machine()) })
	s.sees("hello", "cat src/greeting")
	s.OK("vm", "stop", "mac")
	if info := s.Inspect("mac"); !info.ShutDownCleanly() {
		t.Errorf("with a mount, the guest ended by %v", info.LastExit)
	}
}

func TestBadMountsAreRefused(t *testing.T) {
	t.Parallel()
	s := sharing{harness.New(t).WithHaltingFirmware(), t.TempDir()}
	s.write("inner/file", "")
	disk := harness.BlankDisk(t)
	s.OK(harness.Small("create", "mac", disk, "-v", s.path("inner")+":src")...)
	s.Says(notFound, "there is no folder", "vm", "mount", "mac", s.path("absent")+":other")
	s.Says(invalid, "is not a folder", "vm", "mount", "mac", s.path("inner/file")+":other")
	s.Says(invalid, "one inside the other", "vm", "mount", "mac", s.folder+":src/below")
	s.Says(invalid, "could change the state directory", "vm", "mount", "mac", filepath.Dir(s.Dir)+":other")
	s.Says(invalid, "copy the files instead", harness.Small("create", "other", disk, "-v", s.folder+":src", "--net", "bridge", "--bridge", "br0")...)
	s.Says(notFound, "its mounts are on src", "vm", "unmount", "mac", "other")

	harness.Check(t, os.Rename(s.path("inner"), s.path("moved")))
	s.Says(conflict, "bring the folder back", "vm", "start", "mac")
	harness.Check(t, os.Symlink("moved", s.path("inner")))
	s.Says(conflict, "now leads through a link", "vm", "start", "mac")
	s.OK("vm", "unmount", "mac", "~/src")
	s.OK("vm", "start", "mac")
	if _, err := os.Stat(s.machine().Path(state.MountSocket(0))); err == nil || s.Inspect("mac").State != spec.Running {
		t.Error("the VM does not run without its mount")
	}
}

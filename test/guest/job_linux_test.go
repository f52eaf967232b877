package guest_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/test/harness"
)

func TestAWholeCIJob(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithDirectBoot()
	project := t.TempDir()
	writeFile(t, project+"/Makefile", "all:\n\t@mkdir ../build; cat input >../build/app; echo built $$KIND; echo a warning >&2\n", 0o644)
	writeFile(t, project+"/input", "the app", 0o644)
	writeFile(t, project+"/out/app", "from the last run", 0o644)
	cmd := h.Command(harness.Small("run", "job", harness.Standin(t),
		"--rm", "--copy-in", ".:src", "--copy-out", "build:out", "-e", "KIND=release", "--", "make", "-s", "-C", "src")...)
	cmd.Dir = project
	got := h.Start(cmd).Result()
	if got.Code != 0 || got.Stdout != "built release\n" || !strings.Contains(got.Stderr, "a warning\n") {
		t.Fatalf("%+v", got)
	}
	expect(t, "what was copied out", readFile(t, project+"/out/app"), "the app")
	h.NoVMLeft()
}

func TestAJobThatCannotRunLeavesNoVM(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	disk := harness.BlankDisk(t)
	job := func(flags ...string) []string { return harness.Small("run", "job", disk, flags...) }
	h.Says(125, "needs a command", job("--rm")...)
	h.Says(2, "needs --rm", job("--", "true")...)
	h.Says(2, "--copy-in belongs to a job", job("--copy-in", "a:b")...)
	h.Says(125, "is not two paths", job("--rm", "--copy-out", "build", "--", "true")...)
	h.Says(125, "does not exist on the host", job("--rm", "--copy-in", disk+".missing:src", "--", "true")...)
	h.Says(125, "did not answer SSH", job("--rm", "--wait-timeout", "100ms", "--", "true")...)
	h.NoVMLeft()
}

func TestTheVMOfAJobGoesAway(t *testing.T) {
	t.Parallel()
	h := newGuest(t)
	cut, _ := startUntilLine(t, h, execArgs("sh", "-c", "echo started; sleep 600")...)
	h.OK("vm", "suspend", mac)
	if got := cut.Result(); got.Code != 125 || !strings.Contains(got.Stderr, `" ended (`) {
		t.Errorf("a command whose VM ended gave %+v", got)
	}
	out := t.TempDir()
	job := func(script string, flags ...string) []string {
		return slices.Concat([]string{"vm", "clone", "--rm", "--warm", mac}, flags, []string{"--", "sh", "-c", script})
	}
	alone := func() bool { return slices.Equal(h.Files("machines"), []string{mac}) }

	got := h.Says(3, "cannot copy out missing", job("echo failed | tee log; exit 3", "--copy-out", "missing:"+out+"/none", "--copy-out", "log:"+out+"/a/log")...)
	expect(t, "the output of a failure", got.Stdout, "failed\n")
	expect(t, "its log", readFile(t, out+"/a/log"), "failed\n")
	expect(t, "gone after a failure", alone(), true)

	h.Says(125, "cannot copy out missing", job("true", "--copy-out", "missing:"+out+"/none")...)
	h.Says(124, "timed out", job("sleep 600", "--timeout", "1s", "--copy-out", "/etc/hosts:"+out+"/hosts")...)
	expect(t, "a copy after a timeout", strings.Contains(readFile(t, out+"/hosts"), "standin"), true)
	expect(t, "gone after a timeout", alone(), true)

	running, _ := startUntilLine(t, h, job("echo started; sleep 600")...)
	harness.Check(t, running.Process.Signal(syscall.SIGINT))
	expect(t, "the code after Ctrl-C", running.Result().Code, 130)
	expect(t, "gone after Ctrl-C", alone(), true)

	running, _ = startUntilLine(t, h, job("echo started; sleep 600")...)
	harness.Check(t, running.Process.Kill())
	running.Result()
	harness.Eventually(t, "the VM to go after kill -9", func() bool { return alone() && len(h.Processes()) == 0 })

	h.Says(125, "is not running", execArgs("true")...)
	h.Says(4, "is not running", "vm", "key", mac, "enter")
	h.OK("vm", "rm", mac)
	h.NoVMLeft()
}

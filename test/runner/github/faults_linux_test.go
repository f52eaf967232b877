package github

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/mockgithub"
)

var (
	answerLost  = mockgithub.Fault{}
	unavailable = mockgithub.Fault{Status: http.StatusServiceUnavailable, Body: "<html>Unicorn!</html>"}
)

func TestARestartAfterAKillTakesOverJobsAndRemovesTheRest(t *testing.T) {
	s := newWarmSite(t)
	killed := s.serveWarm("--min-idle", "1")
	job := s.github.Queue("build", "hold")
	busy := s.awaitHold(job)
	idle := s.awaitIdle()
	s.awaitListed("build=running")
	s.Says(4, "another process already serves", s.command("--warm", "golden")...)

	killed.signal(syscall.SIGKILL)
	killed.exitsWith(-1)
	s.OK("vm", "stop", "--force", idle) // as a reboot of the host leaves it
	s.github.AddRunnerWithJob("mac-of-another-host", "true")
	s.awaitListed("build=running")

	runner := s.serveWarm()
	runner.awaitLog("GitHub has another session")
	harness.Eventually(t, "the dead runner to go", func() bool {
		return slices.Equal(s.github.State().Registered, []string{busy, "mac-of-another-host"}) && slices.Equal(s.runnerVMs(), []string{busy})
	})
	job.Release()
	s.awaitResult(job, "succeeded")
	harness.Eventually(t, "the job's VM to go", func() bool { return len(s.runnerVMs()) == 0 })
	s.github.EndSession()
	s.awaitListed("build=succeeded")
	runner.stop()
	if left := s.github.State().Registered; !slices.Equal(left, []string{"mac-of-another-host"}) {
		t.Errorf("GitHub is left with the runners %q", left)
	}
	s.OK("vm", "rm", "golden")
	s.NoVMLeft()
}

func TestAKillBeforeTheRunnerStartsLeavesNothingAfterARestart(t *testing.T) {
	s := newWarmSite(t)
	s.github.Spoil(mockgithub.Register, answerLost)
	s.github.Spoil(mockgithub.Register, slices.Repeat([]mockgithub.Fault{unavailable}, 20)...)
	killed := s.serveWarm("--min-idle", "1")
	harness.Eventually(t, "a registration", func() bool { return len(s.github.State().Registered) == 1 })
	vm := s.github.State().Registered[0]
	harness.Eventually(t, "its VM", func() bool { return s.Run("vm", "exec", vm, "--", "true").Code == 0 })
	killed.signal(syscall.SIGKILL)
	killed.exitsWith(-1)

	runner := s.serveWarm()
	runner.awaitLog("never started")
	s.github.EndSession()
	runner.stop()
	s.nothingLeft()
}

func TestAJobRunsThroughGitHubsErrorsAndALostConnection(t *testing.T) {
	s := newWarmSite(t)
	s.github.Offer = true
	s.github.Spoil(mockgithub.RepositoryToken, mockgithub.Fault{Status: http.StatusForbidden, Body: `{"message": "API rate limit exceeded"}`})
	s.github.Spoil(mockgithub.CreateSet, answerLost)
	s.github.Spoil(mockgithub.Poll, mockgithub.Fault{Status: http.StatusOK})
	s.github.Spoil(mockgithub.Acquire, unavailable)
	s.github.Spoil(mockgithub.Register, answerLost, unavailable)
	tokenFile := s.file("token", []byte("\ufeff"+mockgithub.Token+"\r\n"))
	runner := s.serveWarm("--token-file", tokenFile)
	const cutSSH = `kill "$(cut -d ' ' -f 4 /proc/$PPID/stat)"` // the parent of run.sh's parent is its sshd
	job := s.github.Queue("build", cutSSH+"; hold")
	s.awaitHold(job)
	s.awaitListed("build=running")
	runner.awaitLog("lost the connection")

	s.github.Spoil(mockgithub.Acknowledge, unavailable)
	s.github.Spoil(mockgithub.FindRunner, unavailable)
	job.Release()
	s.awaitResult(job, "succeeded")
	s.awaitListed("build=succeeded")
	harness.Eventually(t, "every fault to be met", func() bool { return len(s.github.Unspoiled()) == 0 && s.github.State().Unread == 0 })

	s.github.ExpireSessionToken()
	harness.Eventually(t, "the session to be renewed", func() bool { return s.github.Calls(mockgithub.RenewSession) > 0 })

	harness.Check(t, os.WriteFile(tokenFile, []byte("ghp_new"), 0o600))
	s.github.ReplaceToken("ghp_new")
	s.github.ForgetSet()
	harness.Eventually(t, "the set to be made again, with the new token", func() bool { return s.github.State().Capacity > 0 })
	runner.stop()
	if log := runner.log(); strings.Count(log, " is up") != 1 || strings.Count(log, " has finished ") != 1 || strings.Contains(log, "has failed") {
		t.Error("the job must take one VM, which does not fail, and be logged once")
	}
	s.nothingLeft()
}

func TestALostVMAndAJobPastTheDrainTimeoutLeaveNothing(t *testing.T) {
	s := newWarmSite(t)
	runner := s.serveWarm("--drain-timeout", "1s")
	lost := s.github.Queue("lost", "hold")
	vm := s.awaitHold(lost)
	s.awaitListed("lost=running")
	s.OK("vm", "stop", "--force", vm)
	s.awaitListed("lost=failed")
	runner.awaitLog("cannot remove the registration")
	lost.End("failed")

	endless := s.github.Queue("endless", "hold")
	s.awaitHold(endless)
	s.awaitListed("lost=failed", "endless=running")
	runner.signal(syscall.SIGTERM)
	s.awaitListed("lost=failed", "endless=failed")
	endless.End("failed")
	if failure := s.listed()[1].Failure; failure != fault.Timeout {
		t.Errorf("the job is listed with the failure %q", failure)
	}
	runner.exitsWith(124)
	s.nothingLeft()
}

func TestMistakesAreRefusedAtTheStart(t *testing.T) {
	s := newWarmSite(t)
	warm := func(flags ...string) []string { return s.command(append([]string{"--warm", "golden"}, flags...)...) }
	s.Says(2, "--url and --name", "runner", "github", "--warm", "golden")
	s.Says(2, "either an IMAGE or", s.command()...)
	s.Says(2, "--min-idle must be", warm("--min-idle", "3")...)
	s.Says(2, "cannot name a scale set", warm("--name", "self-hosted,macOS")...)
	s.Says(2, "no runner group", warm("--group", "other")...)
	s.Says(1, "does not exist, or the credentials may not", warm("--url", s.github.URL+"/acme/other")...)
	s.Says(3, "missing", s.command("--warm", "missing")...)
	s.Says(2, "not compressed", warm("--copy-runner", s.file("runner.zip", []byte("PK, and more than a header")))...)
	s.Says(2, "--max 1", warm("--ssh-port", "2222")...)
	s.With("COCOON_MACOS_GITHUB_TOKEN=").Says(2, "give --token-file", warm()...)
	refused := s.With("COCOON_MACOS_GITHUB_TOKEN=ghp_wrong").Says(1, "does not accept the credentials", warm()...)
	if strings.Contains(refused.Stderr, "ghp_wrong") {
		t.Errorf("the token is shown: %s", refused.Stderr)
	}
	s.OK("limit", "--memory", "256")
	s.Says(4, "256", warm()...)
	if s.github.State().Set != nil {
		t.Error("a start that was refused has made a scale set")
	}
	s.nothingLeft()
}

func TestAGuestWithoutTheRunnerIsNamedAndTriedAgain(t *testing.T) {
	s := newWarmSite(t)
	runner := s.serve("--warm", "golden", "--min-idle", "1", "--allow", "host:"+s.github.Port)
	runner.awaitLog("its runner must reach GitHub")
	runner.awaitLog("the guest has no actions-runner/run.sh; give --copy-runner")
	harness.Eventually(t, "a second runner", func() bool { return s.github.Calls(mockgithub.Register) > 1 })
	runner.stop()
	s.nothingLeft()
}

package github

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/mockgithub"
)

func TestEachJobGetsAFreshVMWithinTheHostsLimits(t *testing.T) {
	s := newWarmSite(t)
	s.OK("limit", "--vms", "1")
	runner := s.serveWarm("--max", "3", "--label", "team=ios")
	first := s.github.Queue("first", "touch ~/used; cat version; hold; env")
	vm := s.awaitHold(first)
	if labels := s.Inspect(vm).Labels; labels["team"] != "ios" {
		t.Errorf("the job's VM has the labels %v", labels)
	}
	noOtherProcessHas(s, mockgithub.Token)

	second := s.github.Queue("second", "ls ~/used")
	unwanted := s.github.Queue("unwanted", "true")
	s.awaitListed("first=running", "second=waiting", "unwanted=waiting")
	harness.Eventually(t, "both to stand in the host's queue", func() bool {
		jobs := s.listed()
		return jobs[1].Position+jobs[2].Position == 1+2
	})
	if job := s.listed()[0]; job.Kind != joblist.GitHub || job.VM != vm || job.Source != "golden" {
		t.Errorf("the running job is listed as %+v", job)
	}
	unwanted.End("canceled")
	runner.awaitLog("no longer needed")
	if vms := s.runnerVMs(); !slices.Equal(vms, []string{vm}) {
		t.Errorf("a host with one place has the VMs %q", vms)
	}

	first.Release()
	output := s.awaitResult(first, "succeeded")
	if !strings.HasPrefix(output, "2.400.0") || !strings.Contains(output, mockgithub.JITVariable) || strings.Contains(output, mockgithub.Token) {
		t.Errorf("the job's runner and environment are:\n%s", output)
	}
	if output := s.awaitResult(second, "failed"); !strings.Contains(output, "No such file") {
		t.Errorf("the second job saw %q", output)
	}
	s.awaitListed("first=succeeded", "second=failed", "unwanted=cancelled")
	runner.stop()
	if log := runner.log(); strings.Contains(log, "warning") || strings.Count(log, " is up") != 2 {
		t.Error("two jobs must take two VMs, and cause no warning")
	}
	if set := s.github.State().Set; set == nil || set.Name != "mac" || !set.RunnerSetting.DisableUpdate {
		t.Errorf("the scale set is left as %+v", set)
	}
	s.nothingLeft()
}

// noOtherProcessHas looks for a secret in the VMs' processes, and in their files, which hold what the guests have written.
func noOtherProcessHas(s *site, secret string) {
	s.t.Helper()
	processes := s.Processes()
	if len(processes) < 3 {
		s.t.Errorf("a VM has QEMU, a supervisor and a network process, but there are only %v", processes)
	}
	for _, p := range processes {
		for _, file := range []string{"cmdline", "environ"} {
			content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID, file))
			if bytes.Contains(content, []byte(secret)) {
				s.t.Errorf("the %s of %.60q holds the secret", file, p.Args)
			}
		}
	}
	if files, _ := exec.Command("grep", "-rlF", "--devices=skip", "--exclude=*.ram", "-e", secret, s.Dir).Output(); len(files) > 0 {
		s.t.Errorf("the secret is in %s", files)
	}
}

func TestAnIdleRunnerNeedsNothingOfUsAndASignalLetsItsJobFinish(t *testing.T) {
	s := newWarmSite(t)
	key := strings.ReplaceAll(string(mockgithub.AppKey()), "\n", `\n`)
	s.Host = s.With("COCOON_MACOS_GITHUB_TOKEN=", "COCOON_MACOS_GITHUB_APP_KEY="+key)
	runner := s.serveWarm(
		"--url", s.github.URL+"/acme", "--group", mockgithub.Group, "--min-idle", "1", "--delete-set",
		"--app-client-id", mockgithub.AppClientID, "--app-installation-id", mockgithub.AppInstallation,
	)
	ready := s.awaitIdle()
	if group := s.github.State().Set.RunnerGroupID; group != mockgithub.GroupID || s.github.Calls(mockgithub.OrganisationToken) == 0 {
		t.Errorf("the set is in the group %d, or not the organisation's", group)
	}
	noOtherProcessHas(s, strings.Split(key, `\n`)[2])
	s.awaitListed()

	runner.signal(syscall.SIGSTOP)
	job := s.github.Queue("build", "hold")
	if got := s.awaitHold(job); got != ready {
		t.Errorf("the job runs in %s, not in %s", got, ready)
	}
	runner.signal(syscall.SIGCONT)
	s.awaitIdle()

	runner.signal(syscall.SIGTERM)
	harness.Eventually(t, "only the busy runner to be left, and no capacity", func() bool {
		state := s.github.State()
		return state.Capacity == 0 && slices.Equal(state.Registered, []string{ready}) && slices.Equal(s.runnerVMs(), []string{ready})
	})
	job.Release()
	s.awaitResult(job, "succeeded")
	runner.exitsWith(0)
	s.awaitListed("build=succeeded")
	if s.github.State().Set != nil {
		t.Error("the scale set was not deleted")
	}
	s.nothingLeft()
}

// The mock is on the host, so a runner under the default policy cannot reach it.
func TestAVMFromAnImageIsPublicAndSaysWhyItsRunnerFailed(t *testing.T) {
	s := newSite(t)
	s.Host = s.WithDirectBoot()
	archive := s.file("runner.tar.gz", s.github.Publish("2.401.0"))
	runner := s.serve(harness.Standin(t), "--cpus", "2", "--memory", "512", "--min-idle", "1", "--copy-runner", archive, "--runner-dir", "a b/c")
	harness.Eventually(t, "a runner", func() bool { return len(s.github.State().Registered) > 0 && len(s.runnerVMs()) > 0 })
	if vm := s.Inspect(s.runnerVMs()[0]); vm.Egress != egress.Public || vm.MemoryMiB() != 512 {
		t.Errorf("the VM has the egress %s and %s MiB", vm.Egress, vm.Memory)
	}
	runner.awaitLog("has exited without a job")
	runner.awaitLog("GitHub refuses the runner [hidden]")
	runner.awaitLog("--allow host:" + s.github.Port)
	runner.stop()
	s.nothingLeft()
}

package gitlab

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

var signals = []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}

// No cleanup stage follows, so all that goes is removed by prepare or its helpers.
func TestACancelledPrepareLeavesNothing(t *testing.T) {
	t.Parallel()
	h, prepare := withHaltingImage(t)
	for moment, reached := range map[string]func() bool{
		"its watcher":   func() bool { return len(watchers(h)) > 0 },
		"its VM's file": func() bool { return len(h.Files("machines")) > 0 },
		"its login":     func() bool { return awaitsLogin(h) },
	} {
		for _, number := range signals {
			t.Logf("%s at %s", number, moment)
			stage := newJob(h, "").start(prepare...)
			during(t, stage, moment, reached)
			result := signal(t, stage, number)
			awaitNoJobVM(h)
			if number == syscall.SIGKILL {
				listedAs(h, joblist.Killed)
				h.OK("gc") // for the empty layers of a VM that had no record yet
			} else {
				listedAs(h, joblist.Cancelled)
			}
			if number == syscall.SIGTERM && result.Code != systemFailure {
				t.Errorf("the stage gave %+v", result)
			}
			h.NoVMLeft()
		}
	}
}

func TestACancelledScriptOrCleanupLeavesNothing(t *testing.T) {
	t.Parallel()
	h, flags := withGolden(t)
	for _, number := range signals {
		j := newJob(h, "")
		vm := j.prepare(flags...)
		j.stage(0, "", j.script("get_sources", "true")...)
		stage := j.start(j.script("build_script", "echo $BASHPID >pid; exec sleep 1000")...)
		during(t, stage, "the script to begin", func() bool { return h.Shell(vm.Name, "cat pid || true") != "" })
		signal(t, stage, number)
		if number == syscall.SIGTERM { // the script has ended, and the VM is still there for after_script
			j.stage(0, "", j.script("after_script", "! kill -0 $(cat pid) || exit 1")...)
		}

		// The cleanup is signalled once it has begun, and gitlab-runner then removes the job's files.
		stage = j.start("cleanup")
		harness.Eventually(t, "the cleanup to begin", func() bool { return latestJob(h).State.Final() })
		signal(t, stage, number)
		harness.Check(t, os.Remove(j.file()))
		awaitNoJobVM(h)
		listedAs(h, joblist.Cancelled)
	}
}

func TestAVMWhoseCleanupNeverComesIsRemoved(t *testing.T) {
	t.Parallel()
	source, flags := withGolden(t)
	for name, abandon := range map[string]func(*job){
		"the job's file is gone": func(j *job) {
			j.prepare(flags...)
			harness.Check(j.h.TB, os.Remove(j.file()))
		},
		"the job is past its time": func(j *job) {
			j.Runner.Timeout = 1
			j.stage(0, "is ready", append([]string{"prepare"}, flags...)...)
		},
		"the service is stopped": func(j *job) {
			j.prepare(flags...)
			harness.Kill(j.h.TB, watchers(j.h)[0].ID, syscall.SIGTERM)
		},
		"gitlab-runner has ended": func(j *job) {
			// This shell gives the stage a process group of its own, and lives until its input ends.
			j.h = j.h.In(j.h.TB)
			j.h.Prefix = []string{"bash", "-c", `set -m; "$@" && : >prepared && read`, "bash"}
			cmd := j.command(append([]string{"prepare"}, flags...)...)
			input := harness.Must[io.WriteCloser](j.h.TB)(cmd.StdinPipe())
			runner := j.h.Start(cmd)
			during(j.h.TB, runner, "the stage to succeed", func() bool { return exists(filepath.Join(j.folder, "prepared")) })
			harness.Check(j.h.TB, input.Close())
			runner.Result()
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := source.In(t)
			abandon(newJob(h, ""))
			awaitNoJobVM(h)
			listedAs(h, joblist.Killed)
		})
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestAWrapperThatEndsWithItsStageIsNotTakenForTheRunner(t *testing.T) {
	t.Parallel()
	h, flags := withGolden(t)
	wrapped := h.In(t)
	wrapped.Prefix = []string{"sh", "-c", `"$@"; exit $?`, "sh"}
	j := newJob(wrapped, "")
	j.prepare(flags...)
	j.stage(0, "", j.script("build_script", "sleep 3")...) // longer than the watcher takes to act
	j.cleanup()
}

func TestTheNextJobRemovesAnExpiredVMThatHasNoWatcher(t *testing.T) {
	t.Parallel()
	h, prepare := withHaltingImage(t)
	h.OK(harness.Small("create", "mine", "blank:1")...)
	// Each leaves its VM as a crash of the host would.
	crash := func(timeout int) string {
		j := newJob(h, "")
		j.Runner.Timeout = timeout
		stage := j.start(prepare...)
		during(t, stage, "the wait for a login", func() bool { return awaitsLogin(h) })
		vms := jobVMs(h)
		harness.Kill(t, watchers(h)[0].ID, syscall.SIGKILL)
		signal(t, stage, syscall.SIGKILL)
		name := vms[slices.IndexFunc(vms, isRunning)].Name
		h.OK("vm", "stop", "--force", name)
		harness.Eventually(t, "its helpers to end", func() bool { return len(h.Processes()) == 0 })
		return name
	}
	current := crash(3600)
	expired := crash(1)
	harness.Eventually(t, "a later job to remove the VM", func() bool {
		newJob(h, "missing:1").stage(buildFailure, "has no image", "prepare", "--allow-image", "*")
		return !slices.Contains(h.Files("machines"), expired)
	})
	h.Inspect(current)
	h.Inspect("mine")
}

func isRunning(vm spec.Status) bool { return vm.State == spec.Running }

// awaitsLogin reports whether a job's VM has started, and so has no finisher that would remove it.
func awaitsLogin(h *harness.Host) bool {
	isFinisher := func(p harness.Process) bool { return slices.Contains(p.Args, "finish") }
	return slices.ContainsFunc(jobVMs(h), isRunning) && !slices.ContainsFunc(h.Processes(), isFinisher)
}

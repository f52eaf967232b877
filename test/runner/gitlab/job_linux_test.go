package gitlab

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/test/harness"
)

func TestAJobFromConfigToCleanup(t *testing.T) {
	t.Parallel()
	h, flags := withGolden(t)
	// Only the config stage is told where the state is.
	j := newJob(h.With("COCOON_MACOS_HOME="+t.TempDir()), "golden")
	j.Variables = []variable{{"CI_JOB_IMAGE", "other:1"}, {"CI_JOB_ID", "7"}}
	builds := j.configure("--state-dir", h.Dir)
	began := time.Now().Unix()
	// The hardware is a mistake unless the runner also has images, to which it applies.
	prepare := append([]string{"prepare", "--cpus", "8"}, flags...)
	j.stage(systemFailure, "to change --cpus", prepare...)
	j.stage(0, "is ready, from golden", append(prepare, "--allow-image", "other:*")...)
	vm := jobVMs(h)[0]
	if !strings.HasPrefix(vm.Name, "gitlab-42-") || vm.CPUs != 2 || vm.Egress != egress.Public {
		t.Errorf("the VM is %+v", vm)
	}

	clock := j.stage(0, "", j.script("get_sources", "mkdir -p "+builds+"; echo source >"+builds+"/file; date +%s")...).Stdout
	if seconds := harness.Must[int64](t)(strconv.ParseInt(strings.TrimSpace(clock), 10, 64)); seconds < began-1 {
		t.Errorf("the guest's clock is %d s behind the job's start", began-seconds)
	}
	listedAs(h, joblist.Running)
	built := j.stage(0, "a warning", j.script("build_script", "cat; cat "+builds+"/file; command -v login-tool; echo a warning >&2")...)
	if built.Stdout != "source\n/usr/local/bin/login-tool\n" {
		t.Errorf("the script printed %q", built.Stdout)
	}
	j.stage(buildFailure, "", j.script("after_script", "false")...)
	j.cleanup()
	j.cleanup()
	if listed := listedAs(h, joblist.Succeeded); listed.Title != "app: build #42" || listed.Kind != joblist.GitLab {
		t.Errorf("the job is listed as %+v", listed)
	}
	j.stage(systemFailure, "the job's VM is gone", j.script("build_script", "true")...)
	h.OK("vm", "rm", "golden")
	h.NoVMLeft()
}

func TestAFailedScriptGivesItsCodeAndWhatWasRefused(t *testing.T) {
	t.Parallel()
	h, _ := withGolden(t)
	h.OK("vm", "set", "golden", "--default-env", "FROM=image")
	h = h.Plain()
	h.OK("vm", "commit", "--warm", "golden", "ready")
	j := newJob(h, "")
	j.stage(0, "unpacking the RAM", "prepare", "--warm-image", "ready", "--default-image", "ready")
	_, port := harness.Listen(t)
	onHost := fmt.Sprintf("(: </dev/tcp/10.0.2.2/%d) || exit 37", port)
	j.stage(buildFailure, fmt.Sprintf("add --allow host:%d", port), j.script("step_script", onHost)...)
	if code := harness.Must[[]byte](t)(os.ReadFile(j.exitCodeFile())); string(code) != "37" {
		t.Errorf("the exit code file holds %q", code)
	}
	j.stage(0, "", j.script("after_script", `test "$FROM" = image`)...)
	j.cleanup()
	if listed := listedAs(h, joblist.Failed); listed.ExitCode == nil || *listed.ExitCode != 37 {
		t.Errorf("the job is listed as %+v", listed)
	}
}

func TestAJobBootsAnAllowedImage(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithDirectBoot()
	h.OK("image", "import", harness.Standin(t), "standin:1")
	j := newJob(h, "standin:$VERSION")
	j.Variables = []variable{{"VERSION", "1"}}
	vm := j.prepare("--allow-image", "standin:*", "--cpus", "2", "--memory", "512M")
	if vm.Image != "standin:1" || vm.CPUs != 2 || vm.Egress != egress.Public {
		t.Errorf("the VM is %+v", vm)
	}
	j.stage(0, "", j.script("get_sources", "true")...)

	// A VM that is lost is the host's failure, not the script's.
	h.OK("vm", "stop", "--force", vm.Name)
	j.stage(systemFailure, "has ended, so build_script cannot run", j.script("build_script", "true")...)
	j.cleanup()
	listedAs(h, joblist.Failed)
	h.NoVMLeft()
}

func TestPrepareIsRepeatableAndJobsWithOneIDDoNotClash(t *testing.T) {
	t.Parallel()
	h, flags := withGolden(t)
	first, second := newJob(h, ""), newJob(h, "")
	earlier := first.prepare(flags...)
	second.prepare(flags...)
	later := first.prepare(flags...)
	harness.Eventually(t, "the first try's watcher to end", func() bool { return len(watchers(h)) == 2 })
	if vms := jobVMs(h); len(vms) != 2 || later.Name != earlier.Name || later.VMID == earlier.VMID {
		t.Fatalf("after a second try there are %+v", vms)
	}
	second.cleanup()
	first.stage(0, "", first.script("build_script", "true")...)
	first.cleanup()
	awaitNoJobVM(h)
}

func TestAJobsSecretsReachNoArgumentEnvironmentOrRecord(t *testing.T) {
	t.Parallel()
	const secret = "the-deploy-key"
	h, flags := withGolden(t)
	j := newJob(h, "")
	j.Variables = []variable{{"KEY", secret}}
	vm := j.prepare(flags...)
	stage := j.start(j.script("build_script", `echo "$KEY" >began; until [ -e seen ]; do sleep 0.1; done`)...)
	during(t, stage, "the script to begin", func() bool { return h.Shell(vm.Name, "cat began || true") == secret })

	places := map[string]string{"the guest's arguments": h.Shell(vm.Name, "cat /proc/[0-9]*/cmdline 2>/dev/null; touch seen")}
	files := harness.Must[[]string](t)(filepath.Glob(filepath.Join(h.Dir, "jobs", "*")))
	files = append(files, harness.Must[[]string](t)(filepath.Glob(filepath.Join(h.Dir, "machines", vm.Name, "*")))...)
	for _, p := range h.Processes() {
		files = append(files, fmt.Sprintf("/proc/%d/cmdline", p.PID), fmt.Sprintf("/proc/%d/environ", p.PID))
	}
	for _, file := range files {
		content, _ := os.ReadFile(file) // some are sockets
		places[file] = string(content)
	}
	if !strings.Contains(places[fmt.Sprintf("/proc/%d/environ", watchers(h)[0].PID)], "JOB_RESPONSE_FILE") {
		t.Error("a helper's environment could not be read")
	}
	for place, content := range places {
		if strings.Contains(content, secret) || strings.Contains(content, j.Token) {
			t.Errorf("a secret is in %s", place)
		}
	}
	ends(t, stage, 0, "")
	j.cleanup()
}

func TestAWarmCloneThatKeepsItsClockRunsNoJob(t *testing.T) {
	t.Parallel()
	h, flags := withGolden(t)
	// Only root can set the clock, so the guest loses its sudo.
	h.OK("vm", "start", "golden", "--wait")
	h.OK("vm", "exec", "golden", "--sudo", "--", "sh", "-c", ": >/etc/sudoers")
	h.OK("vm", "suspend", "golden")
	newJob(h, "").stage(systemFailure, "old clock and entropy", append([]string{"prepare"}, flags...)...)
	listedAs(h, joblist.Failed)
	awaitNoJobVM(h)
}

func TestTheOperatorsMistakesAreSystemFailures(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	for words, args := range map[string][]string{
		"unknown flag":                    {"prepare", "--alow-image", "a"},
		"an argument is missing":          {"run"},
		"no job could run":                {"prepare"},
		"can match no image":              {"prepare", "--allow-image", "https://registry.example/*"},
		`"golden"`:                        {"prepare", "--warm", "golden", "--default-image", "golden"},
		"give --state-dir in config_args": {"prepare", "--default-image", "a", "--state-dir", t.TempDir()},
		"must be an absolute path":        {"config", "--state-dir", "state"},
	} {
		newJob(h, "").stage(systemFailure, words, args...)
	}
	damaged := newJob(h, "")
	harness.Check(t, os.WriteFile(damaged.file(), []byte(`{"id": 42`), 0o600))
	damaged.stage(systemFailure, "is not a GitLab job", "cleanup")
	h.Says(2, "for gitlab-runner to call", "runner", "gitlab", "cleanup")
	h.NoVMLeft()
}

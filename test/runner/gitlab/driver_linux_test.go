package gitlab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// The contract lets these change. They are not today's 1 and 2, so that a fixed code in the executor shows.
const (
	buildFailure  = 71
	systemFailure = 72
)

// response is the job as GitLab describes it.
type response struct {
	ID    int    `json:"id"`
	Token string `json:"token"`
	Info  struct {
		Name    string `json:"name"`
		Project string `json:"project_name"`
	} `json:"job_info"`
	Runner struct {
		Timeout int `json:"timeout"`
	} `json:"runner_info"`
	Image       *image       `json:"image"`
	Variables   []variable   `json:"variables"`
	Credentials []credential `json:"credentials"`
}

type image struct {
	Name string `json:"name"`
}

type variable struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type credential struct {
	Type     string `json:"type"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// job calls the stages of one job as gitlab-runner does.
type job struct {
	response
	h      *harness.Host
	folder string
	env    []string // from the config stage
}

// newJob gives every job the same id, as different GitLab servers may. Each has a token of its own.
func newJob(h *harness.Host, imageName string) *job {
	j := &job{response: response{ID: 42, Token: rand.Text()}, h: h, folder: h.TB.TempDir()}
	j.Info.Name = "build"
	j.Info.Project = "app"
	j.Runner.Timeout = 3600
	if imageName != "" {
		j.Image = &image{imageName}
	}
	return j
}

func (j *job) file() string         { return filepath.Join(j.folder, "response.json") }
func (j *job) exitCodeFile() string { return filepath.Join(j.folder, "exit_code") }

// command prepares a stage, in a process group of its own. The first one writes the job's file.
func (j *job) command(args ...string) *exec.Cmd {
	tb := j.h.TB
	if _, err := os.Stat(j.file()); err != nil {
		harness.Check(tb, os.WriteFile(j.file(), harness.Must[[]byte](tb)(json.Marshal(j.response)), 0o600))
	}
	cmd := j.h.Command(slices.Concat([]string{"runner", "gitlab"}, args)...)
	cmd.Dir = j.folder
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(cmd.Env, "TMPDIR="+j.folder, "JOB_RESPONSE_FILE="+j.file(), "BUILD_EXIT_CODE_FILE="+j.exitCodeFile(),
		fmt.Sprint("BUILD_FAILURE_EXIT_CODE=", buildFailure), fmt.Sprint("SYSTEM_FAILURE_EXIT_CODE=", systemFailure))
	cmd.Env = append(cmd.Env, j.env...)
	for _, v := range j.Variables {
		cmd.Env = append(cmd.Env, "CUSTOM_ENV_"+v.Key+"="+v.Value)
	}
	return cmd
}

func (j *job) start(args ...string) *harness.Running { return j.h.Start(j.command(args...)) }

// stage runs one that must exit with code, and have words in its standard error.
func (j *job) stage(code int, words string, args ...string) harness.Result {
	j.h.TB.Helper()
	return ends(j.h.TB, j.start(args...), code, words)
}

func ends(tb testing.TB, stage *harness.Running, code int, words string) harness.Result {
	tb.Helper()
	result := stage.Result()
	if result.Code != code || !strings.Contains(result.Stderr, words) {
		tb.Fatalf("%q should exit with %d and say %q, but gave %+v", stage.Args[1:], code, words, result)
	}
	return result
}

// during waits for a condition, and fails at once if the stage ends first.
func during(tb testing.TB, stage *harness.Running, what string, holds func() bool) {
	tb.Helper()
	harness.Eventually(tb, what, func() bool {
		if id, err := process.Identify(stage.Process.Pid); err != nil || !id.Alive() {
			tb.Fatalf("the stage ended during the wait for %s: %+v", what, stage.Result())
		}
		return holds()
	})
}

// configure runs the config stage, and returns the folder for builds.
func (j *job) configure(flags ...string) string {
	j.h.TB.Helper()
	var config struct {
		BuildsDir string            `json:"builds_dir"`
		JobEnv    map[string]string `json:"job_env"`
	}
	result := j.stage(0, "", append([]string{"config"}, flags...)...)
	harness.Check(j.h.TB, json.Unmarshal([]byte(result.Stdout), &config))
	for name, value := range config.JobEnv {
		j.env = append(j.env, name+"="+value)
	}
	return config.BuildsDir
}

// prepare runs that stage, and returns the VM that it says is ready.
func (j *job) prepare(flags ...string) spec.Status {
	j.h.TB.Helper()
	said := j.stage(0, " is ready", append([]string{"prepare"}, flags...)...).Stderr
	before, _, _ := strings.Cut(said, " is ready")
	words := strings.Fields(before)
	return j.h.Inspect(words[len(words)-1])
}

// script returns the arguments of a run stage. Its script exports the job's variables, and keeps its commands from its own input.
func (j *job) script(stage, commands string) []string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var exports strings.Builder
	for _, v := range j.Variables {
		fmt.Fprintf(&exports, "export %s=%s\n", v.Key, quote(v.Value))
	}
	text := "#!/usr/bin/env bash\nset -eo pipefail\n: | eval " + quote(exports.String()+commands) + "\nexit 0\n"
	path := filepath.Join(j.folder, stage+".sh")
	harness.Check(j.h.TB, os.WriteFile(path, []byte(text), 0o700))
	return []string{"run", path, stage}
}

func (j *job) cleanup() {
	j.h.TB.Helper()
	j.stage(0, "", "cleanup")
}

// signal ends a stage as gitlab-runner does, through its process group.
func signal(tb testing.TB, stage *harness.Running, number syscall.Signal) harness.Result {
	tb.Helper()
	harness.Check(tb, syscall.Kill(-stage.Process.Pid, number))
	return stage.Result()
}

// jobVMs returns the VMs of GitLab jobs.
func jobVMs(h *harness.Host) []spec.Status {
	all := harness.JSON[[]spec.Status](h, "vm", "list", "-o", "json")
	return slices.DeleteFunc(all, func(vm spec.Status) bool { return !strings.HasPrefix(vm.Name, "gitlab-") })
}

func awaitNoJobVM(h *harness.Host) {
	h.TB.Helper()
	harness.Eventually(h.TB, "the job's VM and processes to go", func() bool { return len(h.Processes()) == 0 && len(jobVMs(h)) == 0 })
}

func watchers(h *harness.Host) []harness.Process {
	return slices.DeleteFunc(h.Processes(), func(p harness.Process) bool { return !slices.Contains(p.Args, "watch") })
}

// latestJob returns the newest row of the host's job list, if there is one.
func latestJob(h *harness.Host) joblist.Job {
	e := harness.Must[*engine.Engine](h.TB)(engine.Open(engine.Config{StateDir: h.Dir}))
	jobs := harness.Must[[]joblist.Job](h.TB)(e.Jobs())
	if len(jobs) == 0 {
		return joblist.Job{}
	}
	return jobs[len(jobs)-1]
}

func listedAs(h *harness.Host, want joblist.State) joblist.Job {
	h.TB.Helper()
	listed := latestJob(h)
	if listed.State != want {
		h.TB.Errorf("the job should be listed as %s: %+v", want, listed)
	}
	return listed
}

// withGolden returns a Host that has a suspended stand-in, and the flags with which a job gets a clone of it.
func withGolden(t *testing.T) (*harness.Host, []string) {
	t.Helper()
	h := harness.New(t)
	h.SuspendedClone("golden")
	return h, []string{"--warm", "golden", "--default-image", "golden"}
}

// withHaltingImage returns a Host whose jobs never get past the wait for a login, and the arguments of their prepare stage.
func withHaltingImage(t *testing.T) (*harness.Host, []string) {
	t.Helper()
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	return h, []string{"prepare", "--default-image", "blank:1", "--cpus", "2", "--memory", "512M"}
}

package harness

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/vm/spec"
)

// closedPort refuses every request.
const closedPort = "http://127.0.0.1:1"

// No test may reach Apple or GitHub, whether it runs the binary or calls the packages in its own process.
func init() {
	_ = os.Setenv(string(env.RecoveryURL), closedPort)
	_ = os.Setenv(string(env.GitHubReleaseURL), closedPort)
}

// Host is a user of the binary, with a state directory of their own.
type Host struct {
	TB     testing.TB
	Binary string
	Dir    string   // the state directory, with a space and a comma in its name
	Env    []string // added to the environment
	Prefix []string // runs the binary, as `ip netns exec NAME` does

	qemuWrapper string // the script that the binary finds as QEMU, if any
}

// New returns a Host whose VMs are emulated and need no loader. When the test ends its
// VMs are removed, and a process that is left, or a data race in one, fails the test.
func New(tb testing.TB) *Host {
	tb.Helper()
	home := tb.TempDir()
	h := &Host{TB: tb, Binary: Binary(tb, "cocoon-macos"), Dir: filepath.Join(home, "state, dir")}
	h.Env = []string{
		"COCOON_MACOS_ACCEL=tcg", "COCOON_MACOS_OPENCORE=none", "DOCKER_CONFIG=" + filepath.Join(home, "docker"),
		// A request for anything but loopback fails at a closed port.
		"HTTPS_PROXY=" + closedPort, "HTTP_PROXY=" + closedPort, "NO_PROXY=", "no_proxy=",
		string(env.RecoveryURL) + "=" + closedPort, string(env.GitHubReleaseURL) + "=" + closedPort,
		`GORACE=atexit_sleep_ms=0 log_path="` + filepath.Join(home, "race") + `"`,
	}
	tb.Cleanup(func() {
		h.In(tb).removeAll()
		races, _ := filepath.Glob(filepath.Join(home, "race.*"))
		for _, race := range races {
			report, _ := os.ReadFile(race)
			tb.Errorf("%s", report)
		}
	})
	return h
}

// In returns the same Host for a subtest.
func (h *Host) In(tb testing.TB) *Host {
	sub := *h
	sub.TB = tb
	return &sub
}

// With returns the same Host with more environment variables.
func (h *Host) With(variables ...string) *Host {
	sub := *h
	sub.Env = slices.Concat(h.Env, variables)
	return &sub
}

// Plain returns the same Host without the race detector, under which work on much data, such as compressing RAM, takes minutes.
func (h *Host) Plain() *Host {
	plain := *h
	plain.Binary = PlainBinary(h.TB, "cocoon-macos")
	return &plain
}

// Command prepares a run of the binary.
func (h *Host) Command(args ...string) *exec.Cmd {
	line := slices.Concat(h.Prefix, []string{h.Binary}, args)
	cmd := exec.Command(line[0], line[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "COCOON_MACOS_") })
	cmd.Env = slices.Concat(inherited, []string{"COCOON_MACOS_HOME=" + h.Dir}, h.Env)
	return cmd
}

// Result is how a run of the binary ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

// Running is a run of the binary that has not been waited for.
type Running struct {
	*exec.Cmd
	tb             testing.TB
	stdout, stderr strings.Builder
}

// Start starts a command, collecting the output that has no destination yet.
func (h *Host) Start(cmd *exec.Cmd) *Running {
	h.TB.Helper()
	r := &Running{Cmd: cmd, tb: h.TB}
	if cmd.Stdout == nil {
		cmd.Stdout = &r.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &r.stderr
	}
	Check(h.TB, cmd.Start())
	return r
}

// Result waits for the command, reading its pipes to their end.
func (r *Running) Result() Result {
	r.tb.Helper()
	stuck := time.AfterFunc(2*Patience, func() { _ = r.Process.Kill() })
	defer stuck.Stop()
	if err := r.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		r.tb.Errorf("%s: %v", r.Cmd, err)
	}
	return Result{r.stdout.String(), r.stderr.String(), r.ProcessState.ExitCode()}
}

// Run runs the binary.
func (h *Host) Run(args ...string) Result {
	h.TB.Helper()
	return h.Start(h.Command(args...)).Result()
}

// OK runs the binary, which must succeed, and returns its trimmed output.
func (h *Host) OK(args ...string) string {
	h.TB.Helper()
	result := h.Run(args...)
	if result.Code != 0 {
		h.TB.Fatalf("%q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// Prints runs the binary, which must succeed with this trimmed output.
func (h *Host) Prints(want string, args ...string) {
	h.TB.Helper()
	if got := h.OK(args...); got != want {
		h.TB.Errorf("%q printed %q, want %q", args, got, want)
	}
}

// Says runs the binary, which must exit with code and have words in its standard error.
func (h *Host) Says(code int, words string, args ...string) Result {
	h.TB.Helper()
	result := h.Run(args...)
	if result.Code != code || !strings.Contains(result.Stderr, words) {
		h.TB.Errorf("%q exited with %d and said %q, want %d and %q", args, result.Code, result.Stderr, code, words)
	}
	return result
}

// JSON runs the binary, which must succeed, and decodes its output.
func JSON[T any](h *Host, args ...string) (value T) {
	h.TB.Helper()
	Check(h.TB, json.Unmarshal([]byte(h.OK(args...)), &value))
	return value
}

// Inspect returns `vm inspect`.
func (h *Host) Inspect(name string) spec.Status {
	h.TB.Helper()
	return JSON[spec.Status](h, "vm", "inspect", name)
}

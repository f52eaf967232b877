// Package github tests `runner github`: the real binary, with GitHub's client and real guests, against a mock on loopback.
package github

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/mockgithub"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is a host and its GitHub.
type site struct {
	*harness.Host
	t      *testing.T
	github *mockgithub.Server
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	github := mockgithub.New(t)
	github.Publish("2.400.0")
	h := harness.New(t).With("COCOON_MACOS_GITHUB_RELEASE_URL="+github.ReleaseURL(), "COCOON_MACOS_GITHUB_TOKEN="+mockgithub.Token)
	return &site{Host: h, t: t, github: github}
}

// newWarmSite has the suspended VM golden.
func newWarmSite(t *testing.T) *site {
	t.Helper()
	s := newSite(t)
	s.SuspendedClone("golden")
	return s
}

func (s *site) file(name string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	harness.Check(s.t, os.WriteFile(path, content, 0o600))
	return path
}

// command is the line that serves the set mac for the repository. A later flag wins.
func (s *site) command(flags ...string) []string {
	return slices.Concat([]string{"runner", "github", "--url", s.github.URL + "/acme/app", "--name", "mac"}, flags)
}

// serveWarm serves with clones of golden that can reach the mock.
func (s *site) serveWarm(flags ...string) *service {
	s.t.Helper()
	usual := []string{"--warm", "golden", "--copy-runner", "latest", "--egress", "public", "--allow", "host:" + s.github.Port}
	return s.serve(slices.Concat(usual, flags)...)
}

// service is a running `runner github`.
type service struct {
	t       *testing.T
	process *os.Process
	logFile string
	result  func() harness.Result
}

func (s *site) serve(flags ...string) *service {
	s.t.Helper()
	log := harness.Must[*os.File](s.t)(os.Create(filepath.Join(s.t.TempDir(), "log")))
	defer log.Close()
	cmd := s.Command(s.command(flags...)...)
	cmd.Stderr = log
	running := s.Start(cmd)
	served := &service{t: s.t, process: cmd.Process, logFile: log.Name(), result: sync.OnceValue(running.Result)}
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		served.result()
		if s.t.Failed() || testing.Verbose() {
			s.t.Logf("the runner's log:\n%s", served.log())
		}
	})
	return served
}

func (s *service) log() string {
	return string(harness.Must[[]byte](s.t)(os.ReadFile(s.logFile)))
}

func (s *service) awaitLog(words string) {
	s.t.Helper()
	harness.Eventually(s.t, "the log to say "+words, func() bool { return strings.Contains(s.log(), words) })
}

func (s *service) signal(signal syscall.Signal) {
	s.t.Helper()
	harness.Check(s.t, s.process.Signal(signal))
}

func (s *service) exitsWith(code int) {
	s.t.Helper()
	if got := s.result().Code; got != code {
		s.t.Fatalf("the runner exited with %d, not %d", got, code)
	}
}

func (s *service) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.exitsWith(0)
}

// awaitHold returns the name of the job's runner.
func (s *site) awaitHold(job *mockgithub.Job) string {
	s.t.Helper()
	harness.Eventually(s.t, "a job to run", func() bool { return !job.Progress().Held.IsZero() })
	return job.Progress().Runner
}

// awaitResult returns the job's output.
func (s *site) awaitResult(job *mockgithub.Job, want string) string {
	s.t.Helper()
	harness.Eventually(s.t, "a job to end", func() bool { return job.Progress().Result != "" })
	got := job.Progress()
	if got.Result != want {
		s.t.Errorf("a job has the result %s, not %s; its output: %s", got.Result, want, got.Output)
	}
	return got.Output
}

// awaitIdle returns the name of the one idle runner.
func (s *site) awaitIdle() string {
	s.t.Helper()
	harness.Eventually(s.t, "an idle runner", func() bool { return len(s.github.State().Idle) == 1 })
	return s.github.State().Idle[0]
}

func (s *site) listed() []joblist.Job {
	s.t.Helper()
	return harness.JSON[[]joblist.Job](s.Host, "job", "ls", "--format", "json")
}

// awaitListed waits until the host's list has just these jobs, each written NAME=STATE.
func (s *site) awaitListed(want ...string) {
	s.t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			s.t.Logf("the list has %q", got)
		}
	}()
	harness.Eventually(s.t, "the jobs "+strings.Join(want, " "), func() bool {
		got = nil
		for _, job := range s.listed() {
			got = append(got, strings.TrimPrefix(job.Title, "acme/app: ")+"="+string(job.State))
		}
		return slices.Equal(got, want)
	})
}

// runnerVMs names every VM but golden.
func (s *site) runnerVMs() (names []string) {
	s.t.Helper()
	for _, vm := range harness.JSON[[]spec.Status](s.Host, "vm", "list", "--format", "json") {
		if vm.Name != "golden" {
			names = append(names, vm.Name)
		}
	}
	return names
}

// nothingLeft checks both the host and GitHub.
func (s *site) nothingLeft() {
	s.t.Helper()
	if state := s.github.State(); len(state.Registered) > 0 || state.HasSession {
		s.t.Errorf("GitHub is left with %+v", state)
	}
	if names, _ := filepath.Glob(filepath.Join(s.Dir, "runners", "*", "registered", "*")); len(names) > 0 {
		s.t.Errorf("the ledger still has %q", names)
	}
	s.OK("vm", "rm", "golden")
	s.NoVMLeft()
}

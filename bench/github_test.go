package bench

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"cocoon-macos/test/harness"
	"cocoon-macos/test/mockgithub"
)

// githubLatency is added to each call of the mock's API, so that one on a job's path would show.
const githubLatency = 100 * time.Millisecond

// githubSite is a host whose suspended VM golden has the mock's run.sh.
type githubSite struct {
	*harness.Host
	github *mockgithub.Server
	egress []string
}

func newGitHubSite(b *testing.B) githubSite {
	github := mockgithub.New(b)
	github.Latency = githubLatency
	h := harness.New(b).With("COCOON_MACOS_GITHUB_TOKEN=" + mockgithub.Token)
	h.Boot("golden", "--suspendable")
	h.OK("vm", "exec", "golden", "--", "sh", "-c", `mkdir actions-runner && cd actions-runner && printf %s "$0" >run.sh && chmod +x run.sh`, github.RunScript())
	h.OK("vm", "exec", "--sudo", "golden", "--", "true")
	h.OK("vm", "suspend", "golden")
	return githubSite{h, github, []string{"--egress", "public", "--allow", "host:" + github.Port}}
}

// serve returns once the runner listens. It is stopped when the benchmark ends.
func (s githubSite) serve(flags ...string) *harness.Running {
	args := append([]string{"runner", "github", "--url", s.github.URL + "/acme/app", "--name", "mac", "--warm", "golden"}, s.egress...)
	runner := s.Start(s.Command(append(args, flags...)...))
	s.TB.Cleanup(func() {
		_ = runner.Process.Signal(syscall.SIGTERM)
		runner.Result()
	})
	harness.Eventually(s.TB, "a session", func() bool { return s.github.State().Capacity > 0 })
	return runner
}

// byHand prepares `vm clone --warm --rm` of a runner that is already registered.
func (s githubSite) byHand(secret string) *exec.Cmd {
	args := append([]string{"vm", "clone", "--warm", "--rm", "golden", "-e", mockgithub.JITVariable, "-w", "actions-runner"}, s.egress...)
	return s.With(mockgithub.JITVariable + "=" + secret).Command(append(args, "--", "./run.sh")...)
}

// finish lets a job end, and waits until the host is as it was before.
func (s githubSite) finish(job *mockgithub.Job, idle int) mockgithub.Progress {
	job.Release()
	harness.Eventually(s.TB, "the job to end", func() bool { return job.Progress().Result != "" })
	harness.Eventually(s.TB, "its VM to go", func() bool {
		state := s.github.State()
		return len(s.Files("machines")) == 1+idle && len(state.Idle) == idle
	})
	return job.Progress()
}

// BenchmarkGitHubStart takes turns at two ways from a new job to a runner that has it, with no runner ready: `runner github`,
// and `vm clone --warm --rm -- ./run.sh` with a secret that was fetched beforehand. Medians of 15.
func BenchmarkGitHubStart(b *testing.B) {
	s := newGitHubSite(b)
	s.serve()
	served := func(int) time.Duration {
		s.awaitPoll()
		began := time.Now()
		return s.finish(s.github.Queue("job", "true"), 0).Started.Sub(began)
	}
	byHand := func(round int) time.Duration {
		s.awaitPoll()
		secret, job := s.github.AddRunnerWithJob(fmt.Sprint("hand", round), "true")
		began := time.Now()
		defer s.Start(s.byHand(secret)).Result()
		return s.finish(job, 0).Started.Sub(began)
	}
	times := race(15, served, byHand)
	got, detail := ratio(times[0], times[1])
	atMost("GitHub job's start, no idle runner: ours / a warm clone's", got, 1.1, detail)
}

// BenchmarkGitHubIdle takes turns at the time from a new job to its first command, on an idle runner: with `runner github` at work,
// which starts the next idle runner meanwhile, and with it frozen. The 5% are for noise. Medians of 15.
func BenchmarkGitHubIdle(b *testing.B) {
	s := newGitHubSite(b)
	runner := s.serve("--min-idle", "1")
	harness.Eventually(b, "an idle runner", func() bool { return len(s.github.State().Idle) == 1 })
	start := func(frozen bool) func(int) time.Duration {
		return func(int) time.Duration {
			s.awaitPoll()
			thaw := func() {}
			if frozen {
				thaw = freeze(b, runner)
			}
			began := time.Now()
			job := s.github.Queue("job", "hold")
			harness.Eventually(b, "the job to run", func() bool { return !job.Progress().Held.IsZero() })
			thaw()
			harness.Eventually(b, "the next idle runner", func() bool { return len(s.github.State().Idle) == 1 })
			return s.finish(job, 1).Held.Sub(began)
		}
	}
	times := race(15, start(false), start(true))
	got, detail := ratio(times[0], times[1])
	atMost("GitHub job's start, idle runner: ours at work / frozen", got, 1.05, detail)
}

// awaitPoll returns when the runner has read every message, and has just begun to wait for the next.
func (s githubSite) awaitPoll() {
	harness.Eventually(s.TB, "the messages to be read", func() bool { return s.github.State().Unread == 0 })
	polls := s.github.Calls(mockgithub.Poll)
	harness.Eventually(s.TB, "a poll", func() bool { return s.github.Calls(mockgithub.Poll) > polls })
}

func freeze(b *testing.B, runner *harness.Running) (thaw func()) {
	harness.Check(b, runner.Process.Signal(syscall.SIGSTOP))
	return func() { harness.Check(b, runner.Process.Signal(syscall.SIGCONT)) }
}

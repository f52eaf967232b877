package queue

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/test/harness"
)

// Exit codes.
const (
	invalid   = 2
	notFound  = 3
	conflict  = 4
	timedOut  = 124
	jobFailed = 125
)

// host has the image "base", whose VMs boot no guest.
type host struct {
	*harness.Host
	launches func() []harness.Launch
}

// newHost sets the limits that the flags give, if there are any.
func newHost(t *testing.T, limits ...string) host {
	t.Helper()
	var h host
	h.Host, h.launches = harness.New(t).WithHaltingFirmware().WithLaunchLog()
	h.OK("image", "import", harness.BlankDisk(t), "base")
	h.OK(append([]string{"limit"}, limits...)...)
	return h
}

// vm returns the arguments of `vm create` or `vm run`.
func vm(verb, name string, flags ...string) []string {
	return harness.Small(verb, name, "base", flags...)
}

func (h host) occupancy() capacity.Occupancy {
	h.TB.Helper()
	return harness.JSON[capacity.Occupancy](h.Host, "limit", "-o", "json")
}

func (h host) waiting() (names []string) {
	h.TB.Helper()
	for _, waiter := range h.occupancy().Waiting {
		names = append(names, waiter.Name)
	}
	return names
}

func (h host) expectWaiting(names ...string) {
	h.TB.Helper()
	if got := h.waiting(); !slices.Equal(got, names) {
		h.TB.Errorf("the queue is %q, want %q", got, names)
	}
}

// background starts a command that is killed if the test ends first.
func (h host) background(cmd *exec.Cmd) *harness.Running {
	h.TB.Helper()
	running := h.Start(cmd)
	h.TB.Cleanup(func() {
		_ = running.Process.Kill()
		_ = running.Wait()
	})
	return running
}

// enqueue starts a command, and returns once it is at the end of the queue.
func (h host) enqueue(args ...string) *harness.Running {
	h.TB.Helper()
	before := len(h.waiting())
	waiter := h.background(h.Command(args...))
	harness.Eventually(h.TB, strings.Join(args, " ")+" to queue", func() bool { return len(h.waiting()) > before })
	return waiter
}

func (h host) ends(command *harness.Running, code int, words string) {
	h.TB.Helper()
	if result := command.Result(); result.Code != code || !strings.Contains(result.Stderr, words) {
		h.TB.Fatalf("%q exited with %d and said %q, want %d and %q", command.Args[1:], result.Code, result.Stderr, code, words)
	}
}

func (h host) signal(pid int, signal syscall.Signal) {
	h.TB.Helper()
	harness.Check(h.TB, syscall.Kill(pid, signal))
}

// expectLaunches checks which QEMUs have been started, in order, and that at most limit ran at once.
func (h host) expectLaunches(limit int, names ...string) {
	h.TB.Helper()
	var launched []string
	for _, launch := range h.launches() {
		launched = append(launched, launch.VM)
		if launch.Running > limit {
			h.TB.Errorf("with vm %q, %d QEMUs ran", launch.VM, launch.Running)
		}
	}
	if !slices.Equal(launched, names) {
		h.TB.Errorf("the QEMUs were started for %q, want %q", launched, names)
	}
}

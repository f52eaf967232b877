// Package guest_test does work in the stand-in guest through the real binary.
package guest_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/creack/pty"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// mac names the guest of each test.
const mac = "mac"

// newGuest returns a host on which the guest runs.
func newGuest(t *testing.T) *harness.Host {
	t.Helper()
	h := harness.New(t)
	h.Dir += ` 100% "it's"` // for ssh_config
	h.WarmClone(mac)
	return h
}

// TestInOneGuest shares a guest, since even a warm clone costs as much as ten commands. Each part
// uses files of its own. A test that changes the guest's configuration has a guest to itself.
func TestInOneGuest(t *testing.T) {
	t.Parallel()
	h := newGuest(t)
	for _, part := range []struct {
		name string
		test func(*testing.T, *harness.Host)
	}{
		{"arguments arrive exactly", argumentsArriveExactly},
		{"streams stay apart and clean", streamsStayApartAndClean},
		{"exit codes", exitCodes},
		{"variables that bash keeps for itself", variablesThatBashKeeps},
		{"terminal", terminal},
		{"the process in the guest is ended", theProcessIsEnded},
		{"a background process is left", aBackgroundProcessIsLeft},
		{"a bundle survives both ways", aBundleSurvives},
		{"files named ._ survive both ways", dotUnderscoreFilesSurvive},
		{"a link is copied over its twin", aLinkIsCopiedOverItsTwin},
		{"copies go where cp puts them", copiesGoWhereCpPutsThem},
		{"a failed copy keeps the old file", aFailedCopyKeepsTheOldFile},
		{"globs pick files", globsPickFiles},
		{"several sources, as root", severalSourcesAsRoot},
		{"a command gets its grace", aCommandGetsItsGrace},
		{"streams for other fronts", streamsForOtherFronts},
		{"shell", shell},
		{"screenshot", screenshot},
		{"keyboard", keyboard},
		{"pointer", pointer},
		{"text on the screen", screenText},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, h.In(t)) })
	}
}

func execArgs(args ...string) []string { return append([]string{"vm", "exec", mac}, args...) }

func runWithInput(h *harness.Host, input string, args ...string) harness.Result {
	cmd := h.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return h.Start(cmd).Result()
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	harness.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(t, os.WriteFile(path, []byte(content), mode))
	harness.Check(t, os.Chmod(path, mode))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	return string(harness.Must[[]byte](t)(os.ReadFile(path)))
}

// startUntilLine starts a command and returns once it has printed a line, with the rest of its output.
func startUntilLine(t *testing.T, h *harness.Host, args ...string) (*harness.Running, *os.File) {
	t.Helper()
	ours, theirs, err := os.Pipe()
	harness.Check(t, err)
	t.Cleanup(func() { _ = ours.Close() })
	cmd := h.Command(args...)
	cmd.Stdout = theirs
	running := h.Start(cmd)
	harness.Check(t, theirs.Close())
	if _, err := bufio.NewReader(iotest.OneByteReader(ours)).ReadString('\n'); err != nil {
		t.Fatalf("%q printed no line: %+v", args, running.Result())
	}
	return running, ours
}

// transcript is output that is looked at while it is being written.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	ended atomic.Bool
}

func record(from io.Reader) *transcript {
	s := &transcript{}
	go func() {
		_, _ = io.Copy(s, from)
		s.ended.Store(true)
	}()
	return s
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// user sits at a terminal of 100 by 30.
type user struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File
	screen   *transcript
}

func atTerminal(t *testing.T, h *harness.Host, args ...string) user {
	t.Helper()
	cmd := h.With("TERM=vt100").Command(args...)
	terminal := harness.Must[*os.File](t)(pty.StartWithSize(cmd, &pty.Winsize{Cols: 100, Rows: 30}))
	u := user{t, cmd, terminal, record(terminal)}
	t.Cleanup(func() {
		_ = terminal.Close()
		if t.Failed() {
			t.Logf("the terminal shows %q", u.screen)
		}
	})
	return u
}

func (u user) sees(text string) {
	u.t.Helper()
	shown := func() bool { return strings.Contains(u.screen.String(), text) }
	harness.Eventually(u.t, text+" on the terminal", func() bool { return u.screen.ended.Load() || shown() })
	if !shown() {
		u.t.Fatalf("the command ended without showing %q", text)
	}
}

func (u user) types(keys string) {
	u.t.Helper()
	harness.Must[int](u.t)(u.terminal.WriteString(keys))
}

func (u user) exitCode() int {
	_ = u.cmd.Wait()
	return u.cmd.ProcessState.ExitCode()
}

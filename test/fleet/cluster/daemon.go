//go:build linux

package cluster

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"cocoon-macos/internal/process"
	"cocoon-macos/test/harness"
)

// daemon is a program that runs in the background, and writes to a log.
type daemon struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func startDaemon(tb testing.TB, cmd *exec.Cmd, logPath string) *daemon {
	tb.Helper()
	log := harness.Must[*os.File](tb)(os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process.DieWithParent(cmd) // or a test that times out would leave a control plane behind
	harness.Check(tb, cmd.Start())
	d := &daemon{cmd: cmd, log: logPath, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.ended)
	}()
	return d
}

func (d *daemon) running() bool {
	select {
	case <-d.ended:
		return false
	default:
		return true
	}
}

func (d *daemon) end(signal os.Signal) {
	_ = d.cmd.Process.Signal(signal)
	<-d.ended
}

func (d *daemon) output() string {
	text, _ := os.ReadFile(d.log)
	return string(text)
}

func (d *daemon) lastLines() string {
	lines := strings.SplitAfter(d.output(), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "")
}

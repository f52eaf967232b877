package gitlab

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/wait"
)

const (
	keeperPrefix = "gitlab until "
	// maxGrace is the most that a VM outlasts its job's timeout, for the scripts that follow one.
	maxGrace = 15 * time.Minute
	// checkInterval is how often a lease is looked at.
	checkInterval = time.Second
)

// abandonedError cancels the work for a job that nobody waits for.
type abandonedError struct{}

func (abandonedError) Error() string { return "gitlab-runner has ended, or has given up the job" }
func (abandonedError) Unwrap() error { return context.Canceled }

// lease says how long one try of a job may keep its VM if the cleanup stage never comes.
type lease struct {
	VM      string
	JobFile string     // gitlab-runner removes it when it is done with the job
	Runner  process.ID // zero if it is not known
	Expires time.Time
}

func newLease(job Job) lease {
	file, _ := filepath.Abs(job.file) // it has just been read
	grace := min(job.timeout(), maxGrace)
	return lease{VM: job.VMName(), JobFile: file, Runner: callingRunner(), Expires: time.Now().Add(job.timeout() + grace).UTC()}
}

// callingRunner returns our parent if that has made us a process group within its session, as gitlab-runner does.
// Any other parent is a wrapper such as a script or su, which ends with this stage.
func callingRunner() process.ID {
	self := os.Getpid()
	session, err := unix.Getsid(self)
	if err != nil || session == self || unix.Getpgrp() != self {
		return process.ID{}
	}
	parent, _ := process.Identify(os.Getppid()) // zero for one in another pid namespace
	return parent
}

// keeper is the mark in the VM's record. Its nanoseconds tell one try of a job from the next.
func (l lease) keeper() string { return keeperPrefix + l.Expires.Format(time.RFC3339Nano) }

func expiryOf(keeper string) (expires time.Time, ours bool) {
	text, ours := strings.CutPrefix(keeper, keeperPrefix)
	expires, err := time.Parse(time.RFC3339Nano, text)
	return expires, ours && err == nil
}

// abandoned reports whether gitlab-runner will call no further stage.
func (l lease) abandoned() bool {
	_, err := os.Stat(l.JobFile)
	return errors.Is(err, fs.ErrNotExist) || l.Runner != process.ID{} && !l.Runner.Alive()
}

// whileWanted returns a context that ends once the job is abandoned, so that it gives up its turn in the queue.
func (l lease) whileWanted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for wait.Sleep(ctx, checkInterval) == nil {
			if l.abandoned() {
				cancel(abandonedError{})
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

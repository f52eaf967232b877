package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"
)

// Exec runs a command and returns its exit code. When ctx ends, or a stream fails,
// the command's process group gets SIGTERM and, two seconds later, SIGKILL.
func (c *Client) Exec(ctx context.Context, cmd Command) (int, error) {
	if err := cmd.Check(); err != nil {
		return 0, err
	}
	return c.execute(ctx, cmd, func(s *session) error {
		// Until the script turns them back on, these would echo it and cut it short.
		if err := s.attach(cmd.TTY, ssh.ECHO, ssh.ICANON); err != nil {
			return err
		}
		return s.negotiate(cmd.loginShell(), cmd, c.login)
	})
}

// Shell runs the account's login shell as `ssh` does. It uses only the streams and the TTY of cmd.
func (c *Client) Shell(ctx context.Context, cmd Command) (int, error) {
	return c.execute(ctx, cmd, func(s *session) error {
		if err := s.attach(cmd.TTY); err != nil {
			return err
		}
		return s.ask("shell", nil)
	})
}

// execute opens a session, has begin start a process in it, and sees that to its end.
func (c *Client) execute(ctx context.Context, cmd Command, begin func(*session) error) (int, error) {
	s := &session{}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	var code int
	var err error
	finished, released := make(chan struct{}), make(chan struct{})
	// No step of the SSH library can be cancelled, and on a frozen guest each blocks.
	go func() {
		defer close(finished)
		if err = s.open(c.conn); err != nil {
			return
		}
		go func() { <-released; _ = s.channel.Close() }()
		if err = begin(s); err == nil {
			code, err = s.stream(cmd)
		}
	}()
	select {
	case <-finished:
		close(released)
		if s.ctx.Err() == nil {
			return code, err
		}
	case <-s.ctx.Done():
		c.terminate(context.WithoutCancel(ctx), s.enlisted(), cmd.Sudo)
		close(released)
		select {
		case <-finished:
		case <-time.After(time.Second): // a frozen guest, or a writer that nobody reads
		}
	}
	return 0, context.Cause(s.ctx)
}

// terminateTimeout bounds the attempt to end a command in a guest that does not answer.
const terminateTimeout = 15 * time.Second

// terminateScript ends the process groups in its arguments. It fails if one of them
// holds another user's processes, as when the command itself has called sudo.
const terminateScript = `
signal() { found=1; for group in $groups; do kill "-$1" "-$group" 2>/dev/null && found=0; done; return $found; }
groups=$*
signal TERM
tries=0
while [ $tries -lt 20 ] && signal 0; do sleep 0.1; tries=$((tries + 1)); done
signal KILL
for group in $groups; do
	case $(LC_ALL=C; kill -0 "-$group" 2>&1) in *permitted*) exit 1;; esac
done`

// terminate works from a second channel, since sshd would signal only as the login user.
func (c *Client) terminate(ctx context.Context, groups []int, sudo bool) {
	if len(groups) == 0 || ctx.Value(terminating{}) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, terminating{}, true), terminateTimeout)
	defer cancel()
	task := task{script: terminateScript, sudo: sudo}
	for _, group := range groups {
		task.args = append(task.args, strconv.Itoa(group))
	}
	err := c.perform(ctx, task)
	if _, survivors := errors.AsType[*taskError](err); survivors && !sudo {
		task.sudo = true
		err = c.perform(ctx, task)
	}
	if _, zombies := errors.AsType[*taskError](err); err != nil && !zombies && !errors.Is(err, errDropped) {
		slog.Warn(fmt.Sprintf("the command may still be running in the guest: %v", err))
	}
}

// terminating marks the context of terminate's own task, which is not terminated in turn.
type terminating struct{}

// task is a script of our own for /bin/sh, run without the user's profile.
type task struct {
	script string
	args   []string
	sudo   bool
	stdin  io.Reader
	stdout io.Writer
}

// taskError is a task's failure in its own words.
type taskError struct {
	code  int
	words string
}

func (e *taskError) Error() string { return e.words }

func (c *Client) perform(ctx context.Context, t task) error {
	var words lastWords
	cmd := Command{
		Args: append([]string{"/bin/sh", "-c", t.script, "sh"}, t.args...),
		Env:  []string{systemPath}, Sudo: t.sudo,
		Stdin: t.stdin, Stdout: t.stdout, Stderr: &words,
	}
	if err := cmd.Check(); err != nil {
		return err
	}
	code, err := c.execute(ctx, cmd, func(s *session) error { return s.negotiate(plainShell(), cmd, c.login) })
	if err == nil && code != 0 {
		return &taskError{code, words.or(fmt.Sprintf("exit code %d", code))}
	}
	return err
}

package guest

import (
	"context"
	"fmt"
	"io"
)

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

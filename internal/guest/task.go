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

// shell starts the task's dialogue. The account's zsh can hand it to sudo, which spares a program's start.
func (t task) shell(login Login) string {
	if !login.needsSudo(t.sudo) {
		return plainShell()
	}
	return `test "$SHELL" = /bin/zsh && eval ` + Quote(listen+"; exit") + "; " + plainShell()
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
		Args: append([]string{t.script}, t.args...), inline: true,
		Env: []string{systemPath}, Sudo: t.sudo,
		Stdin: t.stdin, Stdout: t.stdout, Stderr: &words,
	}
	if err := cmd.Check(); err != nil {
		return err
	}
	code, err := c.execute(ctx, cmd, func(s *session) error { return s.negotiate(t.shell(c.login), cmd, c.login) })
	if err == nil && code != 0 {
		return &taskError{code, words.or(fmt.Sprintf("exit code %d", code))}
	}
	return err
}

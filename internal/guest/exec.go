package guest

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/crypto/ssh"
)

// Exec runs a command and returns its exit code. When ctx ends, or a stream fails,
// the command's process group gets SIGTERM and, after its grace, SIGKILL.
func (c *Client) Exec(ctx context.Context, cmd Command) (int, error) {
	if err := cmd.Check(); err != nil {
		return 0, err
	}
	shell := cmd.loginShell()
	if cmd.Desktop {
		var err error
		if cmd.console, err = c.console(ctx); err != nil {
			return 0, err
		}
		if !cmd.console.hasLogin() {
			return 0, cmd.console.errNoDesktop()
		}
	}
	if cmd.Desktop && !cmd.Sudo {
		shell = plainShell() // the profile to read is that of the desktop's user
	}
	return c.execute(ctx, cmd, func(s *session) error {
		// Until the script turns them back on, the terminal would echo the script and limit its length.
		if err := s.requestPTY(cmd.TTY, ssh.ECHO, ssh.ICANON); err != nil {
			return err
		}
		return s.startCommand(shell, cmd, c.login)
	})
}

// Shell runs the account's login shell as `ssh` does. It uses only the streams and the TTY of cmd.
func (c *Client) Shell(ctx context.Context, cmd Command) (int, error) {
	return c.execute(ctx, cmd, func(s *session) error {
		if err := s.requestPTY(cmd.TTY); err != nil {
			return err
		}
		return s.sendRequest("shell", nil)
	})
}

// execute opens a session, calls start to run a process in it, and waits for that process to exit.
func (c *Client) execute(ctx context.Context, cmd Command, start func(*session) error) (int, error) {
	s := &session{}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	var code int
	var err error
	finished := make(chan struct{})
	released := make(chan struct{}) // closed when the SSH channel may be closed
	// No step of the SSH library can be cancelled, and on a frozen guest each blocks.
	go func() {
		defer close(finished)
		err = s.open(c.conn)
		if err != nil {
			return
		}
		go func() {
			<-released
			_ = s.channel.Close()
		}()
		err = start(s)
		if err != nil {
			return
		}
		code, err = s.stream(cmd)
	}()
	select {
	case <-finished:
		close(released)
		if s.ctx.Err() == nil {
			return code, c.awaitEnd.explain(ctx, err)
		}
		return 0, context.Cause(s.ctx)
	case <-s.ctx.Done():
		cause := s.whyGivenUp()
		// A sudo that hangs has started nothing as root, and a second one would hang too.
		asRoot := (cmd.Sudo || cmd.Desktop) && s.step.Load() == nil
		c.terminate(context.WithoutCancel(ctx), s.processGroups(), asRoot, cmp.Or(cmd.Grace, DefaultGrace))
		close(released)
		select {
		case <-finished:
		case <-time.After(time.Second): // a frozen guest, or a writer that nobody reads
		}
		return 0, cause
	}
}

package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/access"
)

const (
	defaultCommandTimeout = 2 * time.Minute
	maxCommandTimeout     = 6 * time.Hour
)

type execInput struct {
	target
	Command string   `json:"command" jsonschema:"A command line or a script for bash, which is version 3.2 on macOS."`
	Stdin   string   `json:"stdin,omitempty" jsonschema:"The command's standard input. Empty if left out."`
	Workdir string   `json:"workdir,omitempty" jsonschema:"The folder to run in, absolute or relative to the home folder."`
	Sudo    bool     `json:"sudo,omitempty" jsonschema:"Run as root. Use this in place of sudo in the command, which would ask for a password."`
	Desktop bool     `json:"desktop,omitempty" jsonschema:"Run in the session of the user who is logged in at the screen, as open, osascript and UI tests need."`
	Timeout *float64 `json:"timeout,omitempty" jsonschema:"Seconds after which the command is ended: 120 by default, at most 21600."`
}

type execResult struct {
	ExitCode  *int   `json:"exit_code,omitempty"` // nil if the command did not get to its end
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	StdoutCut int64  `json:"stdout_bytes_cut,omitempty"`
	StderrCut int64  `json:"stderr_bytes_cut,omitempty"`
}

func (s *server) addExecTool(protocol *sdk.Server) {
	addTool(s, protocol, &sdk.Tool{
		Name: "exec", Annotations: destroys(),
		Description: "Run a shell command in a VM, and return its exit code and output. Each call is a new login shell, with no terminal. " +
			"Of a long stdout or stderr you get the first and the last 8 KiB; for more, redirect it to a file and use read_file. " +
			"To leave a program running, detach it: PROGRAM >log 2>&1 &",
	}, s.exec)
}

func (s *server) exec(ctx context.Context, in execInput) (reply, error) {
	timeout, err := seconds("timeout", in.Timeout, defaultCommandTimeout, maxCommandTimeout)
	if err != nil {
		return nil, err
	}
	if timeout == 0 {
		return nil, fault.Invalid.Errorf("`timeout` must be above 0; leave it out for %.0f seconds", defaultCommandTimeout.Seconds())
	}
	if strings.TrimSpace(in.Command) == "" {
		return nil, fault.Invalid.Errorf("`command` is empty; give a line for bash, such as ls -l")
	}
	var stdout, stderr output
	var printed atomic.Int64
	watch := func(o *output) watchedOutput { return watchedOutput{ctx, o, &printed} }
	options := access.ExecOptions{Timeout: timeout, Command: guest.Command{
		Args: []string{"bash", "-c", "--", in.Command}, Dir: in.Workdir, Sudo: in.Sudo, Desktop: in.Desktop,
		Stdin: strings.NewReader(in.Stdin), Stdout: watch(&stdout), Stderr: watch(&stderr),
	}}

	var result execResult
	failure := s.reach.whileRunning(ctx, in.VM, func(ctx context.Context, m *machine) error {
		code, err := s.engine.Exec(ctx, m.name, options)
		if code != 0 || errors.Is(err, access.ErrCommandTimeout) {
			s.reportNewRefusals(ctx, m)
		}
		if err == nil {
			result.ExitCode = &code
		}
		return err
	})
	if errors.Is(failure, access.ErrCommandTimeout) {
		failure = fmt.Errorf("%w, and was ended; give a larger `timeout`, or detach it", failure)
	}
	if failure != nil && printed.Load() == 0 {
		return nil, failure
	}
	result.Stdout, result.StdoutCut = stdout.text()
	result.Stderr, result.StderrCut = stderr.text()
	shown, err := jsonReply(result)
	return shown, errors.Join(failure, err)
}

// watchedOutput makes the amount that a command has printed the call's progress.
type watchedOutput struct {
	ctx     context.Context
	output  *output
	printed *atomic.Int64 // on both streams
}

func (w watchedOutput) Write(p []byte) (int, error) {
	printed := w.printed.Add(int64(len(p)))
	event.Send(w.ctx, event.Event{Kind: event.Stage, Message: "the command has printed " + size.Format(printed)})
	return w.output.Write(p)
}

// reportNewRefusals tells the agent what the network has refused, which may be why its command failed. It tells each once.
func (s *server) reportNewRefusals(ctx context.Context, m *machine) {
	onlyNew := event.With(ctx, func(e event.Event) {
		if _, told := m.refusalsTold.LoadOrStore(e.Message, true); !told {
			event.Send(ctx, e)
		}
	})
	s.engine.ReportRefusals(onlyNew, m.name)
}

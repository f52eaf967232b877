package api

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

type commandFields struct {
	Command     []string          `json:"command" jsonschema:"the program and its arguments, which no shell reads"`
	Env         map[string]string `json:"env,omitempty" jsonschema:"variables to set, on top of a login shell's"`
	Workdir     string            `json:"workdir,omitempty" jsonschema:"the folder to run in: absolute, or relative to the home folder"`
	Sudo        bool              `json:"sudo,omitempty" jsonschema:"run as root"`
	Desktop     bool              `json:"desktop,omitempty" jsonschema:"run in the logged-in desktop, as its user; untested on macOS"`
	TTY         bool              `json:"tty,omitempty" jsonschema:"run on a terminal of 80 by 24, which sends all output to stdout"`
	Stdin       string            `json:"stdin,omitempty" jsonschema:"the command's input; empty if left out"`
	StdinBase64 []byte            `json:"stdin_base64,omitempty" jsonschema:"input that is not UTF-8"`
	Timeout     durationText      `json:"timeout,omitempty" jsonschema:"ends the command; none if left out"`
	Grace       durationText      `json:"grace,omitempty" jsonschema:"between SIGTERM and SIGKILL when the command is ended; 2s if left out"`
}

type exit struct {
	ExitCode int `json:"exit_code" jsonschema:"the command's exit code; 128+N after signal N"`
}

// stream passes the command to run, and sends its output as lines while it runs.
func (f commandFields) stream(c *call, run func(access.ExecOptions) (int, error)) (exit, error) {
	timeout, err := f.Timeout.duration("timeout", 0)
	if err != nil {
		return exit{}, err
	}
	grace, err := f.Grace.duration("grace", guest.DefaultGrace)
	switch {
	case err != nil:
		return exit{}, err
	case len(f.Command) == 0:
		return exit{}, vocab.About("command", fault.Invalid.Errorf(`there is no command to run; give one as in {"command": ["sw_vers"]}`))
	case f.Stdin != "" && len(f.StdinBase64) > 0:
		return exit{}, vocab.About("stdin", fault.Invalid.Errorf("give stdin or stdin_base64, not both"))
	}
	send := func(l line[none]) error { return writeLine(c, l) }
	stdout := &output{send: send}
	stderr := &output{send: send, stderr: true}
	command := guest.Command{
		Args: f.Command, Dir: f.Workdir, Sudo: f.Sudo, Desktop: f.Desktop, Grace: grace,
		Stdin: bytes.NewReader(append(f.StdinBase64, f.Stdin...)), Stdout: stdout, Stderr: stderr,
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if strings.Contains(name, "=") {
			return exit{}, vocab.About("env", fault.Invalid.Errorf("%.40q cannot name a variable; use letters, digits and _", name))
		}
		command.Env = append(command.Env, name+"="+f.Env[name])
	}
	if f.TTY {
		command.TTY = &guest.TTY{}
	}
	code, err := run(access.ExecOptions{Command: command, Timeout: timeout})
	// Output that was held back is sent even after an error.
	closeErr := errors.Join(stdout.Close(), stderr.Close())
	if err != nil {
		return exit{}, err
	}
	return exit{code}, closeErr
}

type execRequest struct {
	commandFields
	loginFields
}

func (s *Server) exec(c *call, in execRequest) (exit, error) {
	return in.stream(c, func(o access.ExecOptions) (int, error) {
		o.Login = in.login()
		return s.engine.Exec(c.ctx, c.vmName, o)
	})
}

type jobRequest struct {
	Image string `json:"image,omitempty" jsonschema:"as for a new VM"`
	Clone string `json:"clone,omitempty" jsonschema:"a VM, instead of an image"`
	imagePullFields
	originFields
	commandFields
	jobFileFields
	machineFields
	WaitTimeout   durationText `json:"wait_timeout,omitempty" jsonschema:"for the boot; 30m if left out"`
	QueueTimeout  durationText `json:"queue_timeout,omitempty" jsonschema:"for a place on the host; 24h if left out"`
	KeepOnFailure bool         `json:"keep_on_failure,omitempty" jsonschema:"if the job fails, leave its VM running as an ordinary one"`
}

func (in jobRequest) machine() (provision.Request, error) {
	switch {
	case (in.Image == "") == (in.Clone == ""):
		return provision.Request{}, fault.Invalid.Errorf("give either image, or in clone a VM")
	case in.Clone != "":
		return in.fromVM(in.Clone, in.originFields), nil
	case in.Tag != "" || in.KeepIdentity:
		return provision.Request{}, fault.Invalid.Errorf("tag and keep_identity go with clone, not with image")
	}
	return in.fromImage(in.Image, in.imagePullFields, in.Warm)
}

func (s *Server) runJob(c *call, in jobRequest) (exit, error) {
	machine, err := in.machine()
	if err != nil {
		return exit{}, err
	}
	machine.KeepOnFailure = in.KeepOnFailure
	timeout, err := in.WaitTimeout.duration("wait_timeout", spec.DefaultWaitTimeout)
	if err != nil {
		return exit{}, err
	}
	queueTimeout, err := in.QueueTimeout.duration("queue_timeout", spec.DefaultQueueTimeout)
	if err != nil {
		return exit{}, err
	}
	start := spec.Start{WaitTimeout: timeout, QueueTimeout: queueTimeout}
	archive := &archiveLines{call: c}
	files, err := in.files(archive)
	if err != nil {
		return exit{}, err
	}
	return in.stream(c, func(command access.ExecOptions) (int, error) {
		code, err := s.engine.RunJob(c.ctx, job.Job{VM: machine, Start: start, Command: command, Files: files})
		flushErr := archive.flush() // a command that timed out has files too
		return code, cmp.Or(err, flushErr)
	})
}

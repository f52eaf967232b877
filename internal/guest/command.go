package guest

import (
	"io"
	"slices"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

// MaxCommand is the limit on the total size of a command's arguments and variables.
// It is ARG_MAX on macOS.
const MaxCommand = size.MiB

// Command is a program to run in the guest, with the environment of a login shell.
type Command struct {
	Args []string // arrive exactly as given; no shell reads them
	Env  []string // NAME=VALUE; these appear in no argv, on the host or in the guest
	Dir  string   // absolute, or relative to the home folder
	Sudo bool     // run as root
	TTY  *TTY     // run on a terminal, which sends all output to Stdout

	// Desktop runs the command in the session of the user who is logged in at the screen, and as that user unless Sudo is set.
	Desktop bool

	// Grace is the time between SIGTERM and SIGKILL when the command is ended. It is DefaultGrace if 0.
	Grace time.Duration

	// A nil Stdin is empty and a nil writer discards. A Read of Stdin may still
	// be pending when the command has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	inline  bool    // Args are a script and its arguments, run by the shell of the startup protocol
	console console // whose desktop it is, if Desktop is set
}

// TTY describes a terminal.
type TTY struct {
	Term   string // the value of TERM; xterm if empty
	Size   Size   // 80 by 24 if zero
	Resize <-chan Size
}

// Size is a terminal's size in characters.
type Size struct{ Columns, Rows uint16 }

// Check reports whether the command could be sent to a guest.
func (c Command) Check() error {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return fault.Invalid.Errorf("there is no command to run; name a program and its arguments")
	}
	if strings.HasPrefix(c.Args[0], "-") {
		return fault.Invalid.Errorf("the command %q looks like an option; put options before the command", c.Args[0])
	}
	if c.Grace < 0 || c.Grace > maxGrace {
		return fault.Invalid.Errorf("%s must be above zero and at most %s, not %s", graceField, maxGrace, c.Grace)
	}
	for _, variable := range c.Env {
		if name, _, ok := strings.Cut(variable, "="); !ok || !IsVariable(name) {
			return fault.Invalid.Errorf("cannot set the variable %.40q; write NAME=VALUE, with letters, digits and _ in NAME", name)
		}
	}
	if i := slices.IndexFunc(c.Env, reservedByBash); i >= 0 && strings.Contains(c.Args[0], "=") { // env would take it for a variable
		name, _, _ := strings.Cut(c.Env[i], "=")
		return fault.Invalid.Errorf("cannot set %s for a command with = in its name; run the command through a link or a shell", name)
	}
	all := strings.Join(c.Args, " ") + strings.Join(c.Env, " ") + c.Dir
	if strings.Contains(all, "\x00") {
		return fault.Invalid.Errorf("an argument or a variable holds a NUL byte; pass binary data on standard input")
	}
	if int64(len(all)) > MaxCommand {
		return fault.Invalid.Errorf("the arguments and variables are over %s; pass large data on standard input", size.Format(MaxCommand))
	}
	return nil
}

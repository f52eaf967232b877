package job

import (
	"encoding/gob"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/store"
)

const (
	// RunnerCommand is the hidden command of a runner. It takes the state directory and the VM's name.
	RunnerCommand = "follow-command"
	// RunnerGrace is how long a runner gets to write its last lines after its VM has gone.
	RunnerGrace = 5 * time.Second
)

// Detached is a command that outlives its caller. It is followed by a runner: a process of
// its own that holds the SSH connection, writes the log and leaves the outcome.
// SIGTERM to the runner is passed on to the command.
type Detached struct {
	VM         string        // a running one
	Command    guest.Command // only Args, Env, Dir and Sudo are used
	Folder     Folder
	Executable string // a program whose RunnerCommand calls Follow
}

// runnerRequest is what a runner reads from its standard input, since the environment holds secrets.
// It is sent as a gob, which unlike JSON keeps bytes that are not UTF-8. An upgrade may replace the
// program under a running caller, so the names of the fields must stay.
type runnerRequest struct {
	Args, Env []string
	Dir       string
	Sudo      bool
	Folder    Folder

	DefaultPassword string // the caller's, which a runner's environment lacks
}

// CheckDetached reports whether a guest could be given cmd as a detached command.
func CheckDetached(cmd guest.Command) error {
	cmd.Args = printingPID(cmd.Args)
	return cmd.Check()
}

// Detach starts a runner. It calls record before the runner learns its command,
// so a caller that saves the ID there never runs the command twice, even if it is killed.
// If record fails, the command does not run.
func Detach(s *store.Store, d Detached, record func(runner process.ID) error) error {
	runner := process.Detached(d.Executable, RunnerCommand, s.Dir.Root(), d.VM)
	input, err := runner.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if err := runner.Start(); err != nil {
		return err
	}
	id, err := process.Identify(runner.Process.Pid)
	go func() { _ = runner.Wait() }() // its outcome is in a file
	if err != nil {
		return err
	}
	if err := record(id); err != nil {
		return err // the runner exits when its input closes
	}
	cmd := d.Command
	return gob.NewEncoder(input).Encode(runnerRequest{
		Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Sudo: cmd.Sudo, Folder: d.Folder, DefaultPassword: s.DefaultPassword,
	})
}

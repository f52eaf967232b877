package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// The hidden commands of the cocoon-macos binary that this package runs.
const (
	Command          = "supervise" // calls Main
	ReconcileCommand = "reconcile" // takes a VM's name; finishes or undoes a suspend or resume that was cut short
)

// The supervisor's inherited descriptors.
const (
	reportFD = 3 + iota
	lockFD
	firstSocketFD
)

// Plan tells a supervisor what to do. It travels by pipe, since it holds secrets.
type Plan struct {
	Executable string // the cocoon-macos binary
	StateDir   string
	Name       string
	Run        Run   // with a QEMU, the supervisor adopts that one
	Child      Child // else it starts this one
	StayPaused bool  `json:"Held"` // the launching command loads saved RAM, and lets the guest run
}

// report is the supervisor's answer to Launch. Error is plain text, so a failure of the supervisor
// must not mention a setting or a verb.
type report struct {
	Error string
	Kind  fault.Kind
}

// Launch starts a supervisor and waits until QEMU runs. The supervisor shares the
// VM's lock until then, so that no command can miss a QEMU that is being started.
func Launch(ctx context.Context, plan Plan, folder state.Machine, lock *state.Lock, sockets Sockets) error {
	input, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	log, err := logfile.Append(folder.Path(state.EventLog))
	if err != nil {
		return err
	}
	defer log.Close()
	reports, reportWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()

	cmd := process.Detached(plan.Executable, Command, "--state-dir", plan.StateDir, plan.Name)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = log
	cmd.ExtraFiles = append([]*os.File{reportWriter, lock.File()}, sockets...)
	err = cmd.Start()
	_ = reportWriter.Close()
	if err != nil {
		return fmt.Errorf("cannot start the supervisor: %w", err)
	}
	if err := awaitReport(ctx, reports, folder); err != nil {
		// A QEMU that it started is in its process group.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		return err
	}
	go func() { _ = cmd.Wait() }() // leaves no zombie in a server
	return nil
}

func awaitReport(ctx context.Context, reports *os.File, folder state.Machine) error {
	defer context.AfterFunc(ctx, func() { _ = reports.Close() })()
	var r report
	switch err := json.NewDecoder(reports).Decode(&r); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("the supervisor ended before QEMU ran; see %s", folder.Path(state.EventLog))
	case r.Error != "":
		return r.Kind.Errorf("%s", r.Error)
	}
	return nil
}

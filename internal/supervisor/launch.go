package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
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

// launchTimeout leaves QEMU time to take a large guest's huge pages.
const launchTimeout = 30 * time.Minute

// Plan tells a supervisor what to do. It travels by pipe, since it holds secrets.
type Plan struct {
	Executable string // the cocoon-macos binary
	StateDir   string
	Name       string
	Run        Run   // with a QEMU, the supervisor adopts that one
	Child      Child // else it starts this one
	StayPaused bool  `json:"Held"` // the launching command loads saved RAM, and lets the guest run
}

// report is the supervisor's answer to Launch or Change. Error is plain text, so a failure of the supervisor
// must not mention a setting or a verb.
type report struct {
	Error string
	Kind  fault.Kind
}

func reportOf(failure error) report {
	if failure == nil {
		return report{}
	}
	return report{failure.Error(), fault.KindOf(failure)}
}

func (r report) failure() error {
	if r.Error == "" {
		return nil
	}
	return r.Kind.Errorf("%s", r.Error)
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
	id, _ := process.Identify(cmd.Process.Pid) // it is there until waited for
	watched, stopWatching := wait.Watch(ctx, launchTimeout, func() wait.Obstacle {
		return wait.Obstacle{What: fmt.Sprintf("the supervisor (pid %d) to start QEMU", id.PID), Stopped: id.Stopped()}
	})
	defer stopWatching()
	if err := awaitReport(watched, reports, folder); err != nil {
		// A QEMU and a network that it started are in its process group.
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
	}
	return r.failure()
}

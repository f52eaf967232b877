package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/access"
)

// The exit codes (docs/commands.md).
const (
	exitFailed     = 1
	exitInvalid    = 2
	exitNotFound   = 3
	exitConflict   = 4
	exitTimeout    = 124
	exitToolFailed = 125 // our failure, in a command that otherwise exits with the guest's code
	exitSignal     = 128 // plus the signal's number
)

// exitStatus ends the program with a code, and with nothing more to say.
type exitStatus int //nolint:errname // it is an outcome as often as a failure

func (e exitStatus) Error() string { return "exit status " + strconv.Itoa(int(e)) }

func exitCode(err error) int {
	switch fault.KindOf(err) {
	case fault.Invalid:
		return exitInvalid
	case fault.NotFound:
		return exitNotFound
	case fault.Conflict:
		return exitConflict
	case fault.Timeout:
		return exitTimeout
	}
	return exitFailed
}

// guestCodes is the annotation of a command that exits with the guest's code.
const guestCodes = "guest-codes"

func exitsAsGuest(cmd *cobra.Command) bool {
	_, always := cmd.Annotations[guestCodes]
	job, _ := cmd.Flags().GetBool("rm")
	return always || job
}

func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	a.stderr.clear()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if interrupt, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		a.stderr.fail(ctx, interrupt)
		return exitSignal + int(interrupt.signal)
	}
	a.stderr.fail(ctx, err)
	if !exitsAsGuest(cmd) || errors.Is(err, access.ErrCommandTimeout) {
		return exitCode(err)
	}
	return exitToolFailed
}

// untilInterrupted returns the error of a command that goes on until Ctrl-C, for which that is no failure.
func untilInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "cancelled by a signal (" + e.signal.String() + ")" }
func (signalError) Unwrap() error   { return context.Canceled }

// cancelOnSignal returns a context that SIGINT, SIGTERM or SIGHUP ends. A second signal ends the process.
func cancelOnSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		select {
		case got := <-signals:
			number, _ := got.(syscall.Signal)
			cancel(signalError{number})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

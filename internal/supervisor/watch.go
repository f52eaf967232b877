package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// A guest that a full disk paused goes on once this much is free.
const (
	spaceToContinue = 16 * size.MiB
	spacePoll       = 500 * time.Millisecond
)

// watchQEMU follows the guest until QEMU or ctx ends, and returns the run file to leave.
func (s *supervisor) watchQEMU(ctx context.Context) Run {
	var ended Run
	var retry <-chan time.Time
	var saved bool // the guest has not run since its RAM went to a file
	checkStatus := func() {
		retry = nil
		status, err := s.qemu.Monitor.Status(ctx)
		switch {
		case err != nil:
		case status == qemu.Running:
			_ = os.Remove(s.folder.Path(state.Paused))
		case status == qemu.IOError:
			s.handleIOError(ctx)
			retry = time.After(spacePoll)
		case status == qemu.InternalError || status == qemu.GuestPanicked:
			// QEMU would stay alive, with a guest that can never run again.
			ended = Ended(Crash, fmt.Sprintf("QEMU stopped the guest (%s) %s", status, s.lastError()))
			_ = s.qemu.ID.Signal(syscall.SIGTERM)
		default:
			s.tasks.Go(func() { s.reconcileAbandonedPause(ctx) })
		}
	}
	checkStatus()
	for {
		select {
		case <-ctx.Done():
			return ended
		case <-retry:
			checkStatus()
		case event, open := <-s.qemu.Monitor.Events():
			switch {
			case !open && saved:
				return s.awaitExit(ctx, Ended(Suspended, ""))
			case !open:
				return s.awaitExit(ctx, ended)
			case event.Name == qemu.EventSaved:
				saved = true
			case event.Name == qemu.EventReset:
				slog.Info(bootwatch.ResetMessage + " (" + event.Reason + ")")
				s.guestLostMounts()
			case event.Name != qemu.EventShutdown:
				saved = saved && event.Name != qemu.EventResume
				checkStatus()
			case ended.LastExit == nil:
				ended = Ended(shutdownReason(event.Reason), "")
			}
		}
	}
}

func shutdownReason(cause string) Reason {
	switch cause {
	case "guest-shutdown":
		return Shutdown
	case "guest-reset":
		return Reboot
	case "guest-panic", "host-error":
		return Crash
	}
	return Killed
}

func (s *supervisor) lastError() string { return qemu.LastError(s.folder.Path(state.QEMULog)) }

func (s *supervisor) awaitExit(ctx context.Context, announced Run) Run {
	_ = s.qemu.ID.Wait(ctx)
	switch {
	case announced.LastExit != nil || ctx.Err() != nil:
		return announced
	case s.qemu.cmd == nil: // only a parent learns how a process ended
		return Ended(Killed, s.lastError())
	}
	<-s.qemu.exited
	exit := s.qemu.cmd.ProcessState
	status, ok := exit.Sys().(syscall.WaitStatus)
	if exit.Success() || ok && status.Signal() == syscall.SIGKILL {
		return Ended(Killed, "")
	}
	if message := s.lastError(); message != "" {
		return Ended(Crash, fmt.Sprintf("%s (%s)", message, exit))
	}
	return Ended(Crash, "QEMU ended with "+exit.String())
}

// handleFullDisk marks the guest as paused, and lets it go on if the disk has space again.
func (s *supervisor) handleFullDisk(ctx context.Context) {
	if s.markPaused() {
		slog.Warn("the guest is paused because the host's disk is full; it goes on once there is room")
		return
	}
	if free, err := state.FreeSpace(s.dir.Layers()); err == nil && free >= spaceToContinue {
		_ = s.qemu.Monitor.Continue(ctx)
	}
}

// reconcileAbandonedPause makes sure that a guest which a command paused does not stay so if that
// command is killed. The command holds the VM's lock for as long as it needs the pause.
func (s *supervisor) reconcileAbandonedPause(ctx context.Context) {
	lock, err := s.dir.Lock(ctx, state.MachineLock(s.plan.Name))
	if err != nil {
		return
	}
	status, err := s.qemu.Monitor.Status(ctx)
	lock.Unlock()
	if err != nil || status == qemu.Running {
		return
	}
	slog.Warn("a command left the guest paused; finishing its work")
	reconcile := process.Detached(s.plan.Executable, ReconcileCommand, "--state-dir", s.plan.StateDir, s.plan.Name)
	reconcile.Stderr = os.Stderr
	if err := reconcile.Start(); err != nil {
		slog.Warn(vocab.Sprintf(ctx, "%s lets the guest go on: %v", vocab.Start, err))
		return
	}
	go func() { _ = reconcile.Wait() }() // not a task: it may be waiting for this process to end
}

// handleIOError marks the guest as paused, and lets it go on if its cause has passed.
func (s *supervisor) handleIOError(ctx context.Context) {
	isFull := true
	if len(s.downloads) > 0 {
		isFull, _ = s.qemu.Monitor.FoundDiskFull(ctx) // the next look finds a QEMU that has ended
	}
	if isFull {
		s.handleFullDisk(ctx)
		return
	}
	if s.markPaused() {
		slog.Warn("the guest is paused because a part of its image has not arrived; it goes on once that has")
		return
	}
	for _, download := range s.downloads {
		if download.stalled.Load() {
			return
		}
	}
	_ = s.qemu.Monitor.Continue(ctx)
}

// markPaused reports whether the guest was not yet marked as paused.
func (s *supervisor) markPaused() bool {
	marker, err := os.OpenFile(s.folder.Path(state.Paused), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = marker.Close()
	}
	return err == nil
}

package supervisor

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// RemountCommand is the hidden command that takes a VM's name, waits for its guest, and has that mount the VM's folders.
// It reads the VM's login, which the supervisor therefore never holds.
const RemountCommand = "remount"

// The pause after a failure of RemountCommand doubles from the first to the last.
const (
	firstRemountPause = 5 * time.Second
	lastRemountPause  = 10 * time.Minute
)

// Mounted reports whether the guest has mounted the VM's folders since it last booted or resumed.
func Mounted(folder state.Machine) bool {
	_, err := os.Stat(folder.Path(state.Mounted))
	return err == nil
}

// NoteMounted makes Mounted true. If it fails, the guest is only asked again.
func NoteMounted(folder state.Machine) { _ = os.WriteFile(folder.Path(state.Mounted), nil, 0o600) }

// ForgetMounted makes Mounted false.
func ForgetMounted(folder state.Machine) { _ = os.Remove(folder.Path(state.Mounted)) }

// guestLostMounts is for a guest that may have begun anew.
func (s *supervisor) guestLostMounts() {
	ForgetMounted(s.folder)
	s.checkMounts.Raise()
}

// keepMounted has the guest mount its folders whenever it may lack them, until ctx ends.
func (s *supervisor) keepMounted(ctx context.Context) {
	var retry <-chan time.Time
	pause := firstRemountPause
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.checkMounts:
			pause = firstRemountPause
		case <-retry:
			pause = min(2*pause, lastRemountPause)
		}
		retry = nil
		if len(s.mountServers()) == 0 || Mounted(s.folder) {
			continue
		}
		if err := s.remount(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("the guest has not mounted its folders; trying again in " + pause.String())
			retry = time.After(pause)
		}
	}
}

func (s *supervisor) remount(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, s.plan.Executable, RemountCommand, "--state-dir", s.plan.StateDir, s.plan.Name)
	cmd.Env = process.Environ()
	cmd.Stderr = os.Stderr
	// It must get the time to give its locks up, and so to remove their files.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	return cmd.Run()
}

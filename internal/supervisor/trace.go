package supervisor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/wait"
)

// The trace of a boot ends at the first login, or else at one of these limits.
const (
	maxTraceTime = 30 * time.Minute
	maxTraceSize = 16 * size.MiB
	tracePoll    = time.Second
)

// beginTrace has QEMU note what the boot reads, for a later commit. The VM does not depend on that.
func (s *supervisor) beginTrace(ctx context.Context) {
	path, err := filepath.Rel(s.dir.Root(), s.folder.Path(state.BootReads))
	if err == nil {
		err = s.qemu.Monitor.TraceReads(ctx, path)
	}
	if err != nil {
		slog.Debug("the boot's reads are not recorded: " + err.Error())
	}
}

// endTraceAtLogin also ends the trace of an earlier supervisor.
func (s *supervisor) endTraceAtLogin(ctx context.Context) {
	target := guest.Target{HostKeyFile: s.folder.Path(state.HostKey), Started: s.run.Started}
	for time.Since(target.Started) < maxTraceTime {
		isLoggedIn := !target.LastLogin().IsZero()
		if wait.Sleep(ctx, tracePoll) != nil { // after a login too, since its shell has yet to start
			return
		}
		trace, err := os.Stat(s.folder.Path(state.BootReads))
		if isLoggedIn || err != nil || trace.Size() > maxTraceSize {
			break
		}
	}
	_ = s.qemu.Monitor.StopTracing(ctx) // it fails only if nothing was traced, or QEMU has ended
}

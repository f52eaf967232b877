package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/wait"
)

// DefaultStopTimeout is how long a guest gets to shut down before its power is cut.
const DefaultStopTimeout = time.Minute

// StopOptions say how to stop a VM.
type StopOptions struct {
	Force   bool // cut the power at once, or discard saved RAM
	Timeout time.Duration
	Login   guest.Login // overrides parts of the VM's own
}

// Stop shuts a VM down. A stopped one is no error, and a suspended one stays so unless forced.
func (m *Manager) Stop(ctx context.Context, name string, o StopOptions) error {
	if o.Force {
		m.hurryStop(name)
	}
	h, err := m.lock(ctx, name)
	if err != nil {
		return err
	}
	defer h.release()
	// The guest of a record that cannot be used must still be able to shut down.
	var unusable error
	if h.Record, unusable = m.read(name); errors.Is(unusable, errMissing) {
		return unusable
	}
	if !h.running() {
		err = h.endStray(ctx, o.Force)
	} else if !o.Force && h.Saved == nil {
		err = h.shutDown(ctx, o, unusable == nil)
	}
	if err != nil {
		return err
	}
	if err := h.halt(ctx, syscall.SIGTERM); err != nil || h.Saved == nil {
		return err
	}
	if !o.Force {
		slog.Info(fmt.Sprintf("vm %q is suspended and keeps its RAM; --force discards that", name))
		return nil
	}
	if unusable != nil {
		return unusable
	}
	next := h.Record
	next.Saved = nil
	return h.replace(next)
}

func stoppingLock(name string) string { return "stopping-" + name }

// hurryStop cuts the power of a VM whose lock is held by a stop that is waiting for the guest.
func (m *Manager) hurryStop(name string) {
	if !namePattern.MatchString(name) {
		return
	}
	if qemuID := m.run(name).QEMU; qemuID.Alive() && m.Dir.Held(stoppingLock(name)) {
		_ = qemuID.Signal(syscall.SIGTERM)
	}
}

// shutDown returns once the guest has shut down, or has had its time.
func (h *held) shutDown(ctx context.Context, o StopOptions, settle bool) error {
	stopping, err := h.m.Dir.Lock(ctx, stoppingLock(h.Name))
	if err != nil {
		return err
	}
	defer stopping.Unlock()
	timeout := cmp.Or(o.Timeout, DefaultStopTimeout)
	patience, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if settle {
		_ = h.settle(patience) // a guest that cannot run has its power cut below
	}
	run := h.m.run(h.Name)
	var asking sync.WaitGroup
	var refusal error
	asking.Go(func() { refusal = h.askToShutDown(patience, o.Login, timeout) })
	waitErr := run.QEMU.Wait(patience)
	cancel()
	asking.Wait()
	switch {
	case waitErr == nil:
		if !run.Supervisor.Alive() && h.m.run(h.Name).QEMU == run.QEMU {
			supervisor.Tidy(h.folder, run.Net)
			h.noteExit(supervisor.Ended(supervisor.Shutdown, ""))
		}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case refusal != nil:
		slog.Warn(fmt.Sprintf("vm %q did not shut down within %s, so its power is cut; asking over SSH failed: %v", h.Name, timeout, refusal))
	default:
		slog.Warn(fmt.Sprintf("vm %q did not shut down within %s, so its power is cut", h.Name, timeout))
	}
	return nil
}

// askToShutDown asks over SSH first, since macOS often ignores the power button.
func (h *held) askToShutDown(ctx context.Context, login guest.Login, timeout time.Duration) error {
	ask := func(ctx context.Context, connect func(context.Context, string, guest.Login) (*guest.Client, error)) error {
		client, err := connect(ctx, h.Name, login)
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Shutdown(ctx)
	}
	press := func() {
		_ = h.m.withMonitor(ctx, h.Name, func(monitor *qemu.Monitor) error { return monitor.PowerButton(ctx) })
	}
	first, cancel := context.WithTimeout(ctx, timeout/4)
	defer cancel()
	refusal := ask(first, h.m.Connect)
	if refusal == nil {
		if wait.Sleep(ctx, timeout/2) == nil {
			press()
		}
		return nil
	}
	press()
	// A guest that is still booting hears neither yet.
	if err := ask(ctx, h.m.AwaitLogin); err == nil {
		return nil
	}
	return refusal
}

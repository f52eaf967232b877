package qemu

import (
	"context"
	"errors"
	"fmt"
)

// Status is QEMU's run state.
type Status string

// The states that are told apart. Any other is a pause that a command asked for.
const (
	Running       Status = "running"
	Prelaunch     Status = "prelaunch" // the guest has never run
	InMigrate     Status = "inmigrate"
	FinishMigrate Status = "finish-migrate"
	IOError       Status = "io-error" // a write found the host's disk full, or a read found its data still downloading
	InternalError Status = "internal-error"
	GuestPanicked Status = "guest-panicked"
)

// Status returns the run state.
func (m *Monitor) Status(ctx context.Context) (Status, error) {
	result, err := call[struct {
		Status Status `json:"status"`
	}](ctx, m, "query-status", none{})
	return result.Status, err
}

// Pause stops the guest's CPUs and flushes its disks.
func (m *Monitor) Pause(ctx context.Context) error { return do(ctx, m, "stop", none{}) }

// Continue lets the guest run.
func (m *Monitor) Continue(ctx context.Context) error { return do(ctx, m, "cont", none{}) }

// PowerButton presses the ACPI power button.
func (m *Monitor) PowerButton(ctx context.Context) error {
	return do(ctx, m, "system_powerdown", none{})
}

// Quit cuts the power, and returns once QEMU has closed its disks and its monitor.
func (m *Monitor) Quit(ctx context.Context) error {
	if err := do(ctx, m, "quit", none{}); err != nil && !errors.Is(err, ErrClosed) {
		return err
	}
	select {
	case <-m.closed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Build is what saved state depends on in QEMU itself.
type Build struct {
	Version string `json:"version"`
	Machine string `json:"machine"`
}

// Build returns QEMU's version, and the machine type that "q35" stands for.
func (m *Monitor) Build(ctx context.Context) (Build, error) {
	version, err := call[struct {
		QEMU struct{ Major, Minor, Micro int }
	}](ctx, m, "query-version", none{})
	if err != nil {
		return Build{}, err
	}
	machine, err := call[string](ctx, m, "qom-get", struct {
		Path     string `json:"path"`
		Property string `json:"property"`
	}{"/machine", "type"})
	if err != nil {
		return Build{}, err
	}
	v := version.QEMU
	return Build{fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Micro), machine}, nil
}

package vm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// endStray ends a QEMU that the run file does not name, which only its socket gives away.
// A supervisor that was killed as it began leaves one whose guest never ran. Any other has
// lost its run file or is in another pid namespace, and its power is cut only with force.
func (h *held) endStray(ctx context.Context, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, qemuGrace)
	defer cancel()
	monitor, err := qemu.Dial(ctx, h.folder.Path(state.CommandSocket))
	var status qemu.Status
	if err == nil {
		defer monitor.Close()
		status, err = monitor.Status(ctx)
	}
	switch {
	case err == nil && (force || status == qemu.Prelaunch || status == qemu.InMigrate):
		return monitor.Quit(ctx)
	case err == nil:
		return fault.Conflict.Errorf("vm %q runs in a QEMU that its run file does not name; shut it down from inside, or cut its power with `vm stop --force`", h.Name)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, qemu.ErrClosed):
		return nil
	}
	return fmt.Errorf("cannot tell whether vm %q has a QEMU: %w", h.Name, err)
}

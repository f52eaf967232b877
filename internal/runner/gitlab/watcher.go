package gitlab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/wait"
)

// WatchCommand is the hidden command, under `runner gitlab`, that calls Watch.
const WatchCommand = "watch"

// watcher is a process that removes a job's VM if the cleanup stage does not. It is started before the VM is made.
// It reads a lease from a pipe, and then true if the prepare stage has succeeded.
type watcher struct{ pipe io.WriteCloser }

func startWatcher(l lease, args []string) (watcher, error) {
	self, err := os.Executable()
	if err != nil {
		return watcher{}, err
	}
	cmd := process.Detached(self, args...)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return watcher{}, err
	}
	if err := cmd.Start(); err != nil {
		return watcher{}, fmt.Errorf("cannot start a helper process: %w", err)
	}
	w := watcher{pipe}
	if err := json.NewEncoder(pipe).Encode(l); err != nil {
		w.release()
		return watcher{}, fmt.Errorf("a helper process has ended at its start: %w", err)
	}
	return w, nil
}

// keepVM lets the VM outlive this process.
func (w watcher) keepVM(ctx context.Context) {
	if err := json.NewEncoder(w.pipe).Encode(true); err != nil {
		event.Warnf(ctx, "the process that would remove an abandoned job's VM has ended: %v", err)
	}
}

func (w watcher) release() { _ = w.pipe.Close() }

// Watch is the watcher process. It ends with its VM. A signal, as when gitlab-runner's service stops, makes it remove the VM.
func Watch(ctx context.Context, e *engine.Engine) error {
	process.DropInherited(syscall.Stderr + 1)
	input := json.NewDecoder(os.Stdin)
	var l lease
	if err := input.Decode(&l); err != nil {
		return err
	}
	var prepared bool
	_ = input.Decode(&prepared) // the pipe just ends if the prepare stage fails or is killed
	for prepared && !l.abandoned() && time.Now().Before(l.Expires) {
		if wait.Sleep(ctx, checkInterval) != nil {
			break
		}
		if vmid, err := findVM(ctx, e, l); vmid == "" && err == nil {
			return nil
		}
	}
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	vmid, err := findVM(ctx, e, l)
	if vmid == "" {
		return err
	}
	return e.RemoveInstance(ctx, l.VM, vmid)
}

// findVM returns the vmid of the lease's VM, or "" if that is gone. A later try of the job has the same name.
func findVM(ctx context.Context, e *engine.Engine, l lease) (string, error) {
	vm, err := e.Inspect(ctx, l.VM)
	switch {
	case fault.KindOf(err) == fault.NotFound:
		return "", nil
	case err != nil:
		return "", err
	case vm.Keeper != l.keeper():
		return "", nil
	}
	return vm.VMID, nil
}

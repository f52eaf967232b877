// Package cleanup finishes or removes what killed commands have left of VMs.
package cleanup

import (
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// Finish is the finisher process. It acts once the command that started it has died, or has handed over.
func Finish(ctx context.Context, s *store.Store, name, vmid string) error {
	task, err := finisher.AwaitTask()
	if err != nil {
		return err
	}
	// A signal that ended the command, as when its service stops, may have reached us too.
	// The lock has its own bound, which is longer than that of an undo: the command may have given up on this very wait.
	vm, err := s.LockAsFinisher(context.WithoutCancel(ctx), name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	err = vm.Load()
	switch {
	case errors.Is(err, store.ErrMissing):
		return os.RemoveAll(string(vm.Folder))
	case err != nil:
		return err
	case vm.VMID != vmid: // a later VM has the name
		return nil
	case task.Restore != nil:
		return disk.RestoreAndRestart(ctx, vm, *task.Restore)
	case task.OnlyIfTemporary && !vm.Temporary(): // the job has kept its VM
		return nil
	}
	return provision.RemoveLocked(ctx, vm, true)
}

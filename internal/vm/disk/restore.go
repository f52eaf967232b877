package disk

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

const vncField vocab.Field = "vnc"

// RestoreOptions choose a snapshot to go back to.
type RestoreOptions struct {
	Tag     string    // "" is the newest
	Created time.Time // if set, the snapshot must be the one taken then
	Force   bool      // cut a running VM's power and start it again, or discard a suspended one's RAM
	VNC     *spec.VNC // for that start
}

// Restore puts a VM's disks back as a snapshot has them, and returns its tag. Every snapshot stays.
func Restore(ctx context.Context, s *store.Store, name string, o RestoreOptions) (string, error) {
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return "", err
	}
	defer vm.Unlock()
	snapshot, err := findSnapshot(vm, o.Tag, o.Created)
	if err != nil {
		return "", err
	}
	vncAddress, err := o.VNC.Address(vm.Net.Mode)
	if err != nil {
		return "", err
	}
	if o.Force && vm.Running() { // before the look below, so that a QEMU seen there has never lost its place
		place := power.KeepPlace(ctx, vm)
		defer place.Release()
	}
	run := s.Run(name)
	running := run.QEMU.Alive()
	switch {
	case running && !o.Force:
		return "", fault.Conflict.Errorf("vm %q is running; stop it first, or pass %s to cut its power and start it again", name, vocab.Force)
	case vm.Saved != nil && !o.Force:
		return "", fault.Conflict.Errorf("vm %q is suspended, and its RAM fits only its present disks; pass %s to discard that RAM", name, vocab.Force)
	case !running:
		power.WarnUnusedVNC(ctx, o.VNC)
		return snapshot.Tag, restoreDisks(ctx, vm, snapshot)
	}
	if o.VNC != nil && vncAddress.Port() != run.VNC.Port() { // the VM's own port is about to be free
		if err := power.CheckPorts(nil, nil, o.VNC, vm.Net.Mode); err != nil {
			return "", err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	// From the power cut on, a cancellation would leave the VM off.
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if o.VNC == nil && run.VNC.IsValid() {
		event.Warnf(ctx, "vm %q starts again without its VNC port %d; a restore keeps that open only if it is given %s", name, run.VNC.Port(), vncField)
	}
	task := finisher.Restore{Tag: snapshot.Tag, QEMU: run.QEMU, Start: spec.Start{VNC: o.VNC, Accel: spec.Accel(run.Boot.Accel)}}
	watching := finisher.TryStart(ctx, vm, &task)
	defer watching.Dismiss()
	return snapshot.Tag, RestoreAndRestart(ctx, vm, task)
}

// RestoreAndRestart is the restore of a running VM. It can take over from an earlier call that was killed at any point.
func RestoreAndRestart(ctx context.Context, vm *store.Locked, task finisher.Restore) error {
	if now := vm.Store.Run(vm.Name).QEMU; now.Alive() && now != task.QEMU { // that call got as far as the new start
		return nil
	}
	snapshot, err := vm.FindSnapshot(task.Tag)
	if err != nil {
		return err
	}
	if err := restoreDisks(ctx, vm, snapshot); err != nil {
		return err
	}
	if _, err := power.StartLocked(ctx, vm, task.Start); err != nil {
		return fmt.Errorf("vm %q was restored, but did not start again: %w", vm.Name, err)
	}
	return nil
}

func restoreDisks(ctx context.Context, vm *store.Locked, snapshot store.Snapshot) error {
	if err := vm.Store.CheckFrozen(vm.Record, snapshot.Disks.Files()); err != nil {
		return fmt.Errorf("cannot restore the snapshot %q: %w", snapshot.Tag, err)
	}
	work, err := vm.Store.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	next := vm.Record
	next.Saved = nil
	next.Disks = slices.Clone(snapshot.Disks)
	for i := range next.Disks {
		if err := next.Disks[i].AddTop(work); err != nil {
			return err
		}
	}
	if err := power.Halt(ctx, vm, syscall.SIGTERM); err != nil {
		return err
	}
	// The snapshot may be from before the guest made its present host key.
	if err := state.Remove(vm.Folder.Path(state.HostKey)); err != nil {
		return err
	}
	if err := vm.SaveAndFree(ctx, next); err != nil {
		return err
	}
	work.Done()
	return nil
}

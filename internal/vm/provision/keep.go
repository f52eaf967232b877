package provision

import (
	"context"
	"errors"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// End is Discard, unless the work has failed and the request was to keep the VM then.
// Work that was cancelled has not failed.
func (i *Instance) End(ctx context.Context, failed bool) {
	if !failed || !i.keepOnFailure || ctx.Err() != nil {
		i.Discard(ctx)
		return
	}
	name := i.Started.Name
	if err := i.keep(ctx); err != nil {
		event.Warnf(ctx, "could not keep vm %q: %v", name, err)
		i.Discard(ctx)
		return
	}
	event.Warnf(ctx, "the job failed, so vm %q is kept; enter it with %s, and remove it with %s", name, vocab.Shell.On(name), vocab.Remove.On(name))
	i.logOut()
	i.finisher.Dismiss()
}

// keep makes a temporary VM an ordinary one. If this process is killed before
// the record is written, the finisher removes the VM. After that, nothing does.
func (i *Instance) keep(ctx context.Context) error {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	vm, err := i.store.Lock(ctx, i.Started.Name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	err = vm.Load()
	if errors.Is(err, store.ErrMissing) || err == nil && vm.VMID != i.Started.VMID {
		return errors.New("another command has removed it")
	}
	if err != nil {
		return err
	}
	if err := i.finisher.OnlyIfTemporary(); err != nil {
		return err
	}
	record := vm.Record
	record.Owner = process.ID{}
	return vm.Save(record)
}

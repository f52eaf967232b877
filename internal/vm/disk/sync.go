package disk

import (
	"context"
	"errors"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
)

// A guest that has not logged in by then is taken as it is. One that has may take longer to sync.
const (
	syncLoginTimeout = 10 * time.Second
	syncTimeout      = 2 * time.Minute
)

// syncGuest has a running guest write its caches to its disks, and warns if it does not.
func syncGuest(ctx context.Context, vm *store.Locked) (synced bool) {
	err := trySync(ctx, vm)
	switch {
	case errors.Is(err, guest.ErrStillWriting):
		event.Warnf(ctx, "the newest files of vm %q may be left out: %v", vm.Name, err)
	case err != nil && ctx.Err() == nil:
		event.Warnf(ctx, "vm %q did not sync, so its disks are taken as after a power cut: %v", vm.Name, err)
	}
	return err == nil
}

func trySync(ctx context.Context, vm *store.Locked) error {
	loggingIn, cancel := context.WithTimeout(ctx, syncLoginTimeout)
	defer cancel()
	if err := access.CheckOnline(loggingIn, vm.Store, vm.Name); err != nil {
		return err
	}
	client, err := access.Connect(loggingIn, vm.Store, vm.Name, guest.Login{})
	if err != nil {
		return err
	}
	defer client.Close()
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return client.Sync(syncing, liveDisks{vm})
}

// liveDisks are the disks of a running VM, as guest.Disks.
type liveDisks struct{ vm *store.Locked }

// Writes takes the monitor anew each time, so that other commands can use it in between.
func (d liveDisks) Writes(ctx context.Context) (writes uint64, err error) {
	err = access.WithMonitor(ctx, d.vm.Store, d.vm.Name, func(monitor *qemu.Monitor) (err error) {
		writes, err = monitor.CompletedWrites(ctx)
		return err
	})
	return writes, err
}

func (d liveDisks) Flush() error {
	for _, disk := range d.vm.Disks {
		if err := state.Sync(d.vm.Store.Layers.Path(disk.Layers.Top())); err != nil {
			return err
		}
	}
	return nil
}

package access

import (
	"context"
	"time"

	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
)

// A guest that has not logged in by then is taken as it is. One that has may take longer to sync.
const (
	syncLoginTimeout = 10 * time.Second
	syncTimeout      = 2 * time.Minute
)

// Sync has a running guest write its caches to its disks, and waits until those writes have ended.
func Sync(ctx context.Context, vm *store.Locked) error {
	loggingIn, cancel := context.WithTimeout(ctx, syncLoginTimeout)
	defer cancel()
	if err := CheckOnline(loggingIn, vm.Store, vm.Name); err != nil {
		return err
	}
	client, err := Connect(loggingIn, vm.Store, vm.Name, guest.Login{})
	if err != nil {
		return err
	}
	defer client.Close()
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return SyncThrough(syncing, vm, client)
}

// SyncThrough is Sync for a caller who has logged in, and who bounds the wait.
func SyncThrough(ctx context.Context, vm *store.Locked, client *guest.Client) error {
	return client.Sync(ctx, liveDisks{vm})
}

// liveDisks are the disks of a running VM, as guest.Disks.
type liveDisks struct{ vm *store.Locked }

// Writes takes the monitor anew each time, so that other commands can use it in between.
func (d liveDisks) Writes(ctx context.Context) (writes uint64, err error) {
	err = WithMonitor(ctx, d.vm.Store, d.vm.Name, func(monitor *qemu.Monitor) (err error) {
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

package disk

import (
	"context"
	"errors"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// settleTimeout is how long a guest may go on writing. After a large install, macOS indexes the new files.
const settleTimeout = 10 * time.Minute

// TakeSettled freezes a VM's disks and returns the system disk, whose layers work then keeps.
// A running guest is synced through client first. Unlike Freeze, it fails unless that guest's writes have ended.
func TakeSettled(ctx context.Context, s *store.Store, work *layer.Work, name string, client *guest.Client) (store.Disk, error) {
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return store.Disk{}, err
	}
	defer vm.Unlock()
	if client != nil {
		if err := settle(ctx, vm, client); err != nil {
			return store.Disk{}, err
		}
	}
	frozen, err := freezeAsIs(ctx, vm)
	if err != nil {
		return store.Disk{}, err
	}
	system := frozen[store.SystemIndex]
	return system, work.Keep(system.Layers...)
}

// Settle returns once a running guest has synced, and its writes have ended.
func Settle(ctx context.Context, s *store.Store, name string, client *guest.Client) error {
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	return settle(ctx, vm, client)
}

func settle(ctx context.Context, vm *store.Locked, client *guest.Client) error {
	return wait.Within(ctx, settleTimeout, "the guest's writes did not end", func(ctx context.Context) error {
		for {
			err := access.SyncThrough(ctx, vm, client)
			if !errors.Is(err, guest.ErrStillWriting) {
				return err
			}
			event.Noticef(ctx, "waiting for the guest's writes to end")
		}
	})
}

// TakeRAM stores a suspended VM's RAM as the files of an image, and returns the system disk that goes with it.
// Work then keeps all of those files.
func TakeRAM(ctx context.Context, s *store.Store, work *layer.Work, name string) (system store.Disk, warm *image.Warm, err error) {
	const withRAM = true
	err = withFrozen(ctx, s, name, withRAM, func(_ *layer.Work, vm frozenVM) error {
		system = vm.frozen[store.SystemIndex]
		if err := work.Keep(system.Layers...); err != nil {
			return err
		}
		warm, err = packRAM(ctx, s, work, vm)
		return err
	})
	return system, warm, err
}

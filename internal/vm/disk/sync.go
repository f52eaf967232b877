package disk

import (
	"context"
	"errors"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
)

// syncGuest has a running guest write its caches to its disks, and warns if it does not.
func syncGuest(ctx context.Context, vm *store.Locked) (synced bool) {
	err := access.Sync(ctx, vm)
	switch {
	case errors.Is(err, guest.ErrStillWriting):
		event.Warnf(ctx, "the newest files of vm %q may be left out: %v", vm.Name, err)
	case err != nil && ctx.Err() == nil:
		event.Warnf(ctx, "vm %q did not sync, so its disks are taken as after a power cut: %v", vm.Name, err)
	}
	return err == nil
}

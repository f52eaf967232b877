package access

import (
	"context"
	"fmt"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// growTimeout is long because macOS checks every volume of a container before it resizes it.
const growTimeout = 30 * time.Minute

// Grow makes a running guest's system volume fill its disk. One that does so already is no error.
func Grow(ctx context.Context, s *store.Store, name string, login guest.Login) error {
	return WithGuest(ctx, s, name, login, func(client *guest.Client) error { return GrowThrough(ctx, name, client) })
}

// GrowThrough is Grow for a caller who has logged in.
func GrowThrough(ctx context.Context, name string, client *guest.Client) error {
	return wait.Within(ctx, growTimeout, fmt.Sprintf("vm %q did not grow its system volume", name), func(ctx context.Context) error {
		grew, err := client.GrowSystemVolume(ctx)
		if err == nil && !grew {
			event.Noticef(ctx, "the system volume of vm %q already fills its disk", name)
		}
		return err
	})
}

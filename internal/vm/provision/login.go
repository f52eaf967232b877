package provision

import (
	"context"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// RunLoggedIn is Run that waits for a login and keeps it, since a second one would be much of a warm start's time.
// The caller must close the Instance's Client.
func RunLoggedIn(ctx context.Context, s *store.Store, request Request, start spec.Start) (*Instance, error) {
	start.Wait = true
	return run(ctx, s, request, start, process.ID{})
}

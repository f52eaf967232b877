package job

import (
	"context"

	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/store"
)

// flushMounts brings the job's last writes to the host. It uses the command's login, unless that may have broken.
func flushMounts(ctx context.Context, s *store.Store, vm *provision.Instance, commandErr error) error {
	if ctx.Err() != nil {
		return nil
	}
	client := vm.Client
	if commandErr != nil {
		client = nil
	}
	return access.FlushMounts(ctx, s, vm.Started.Name, client)
}

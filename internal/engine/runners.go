package engine

import (
	"context"

	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

// RunLoggedIn is Run that waits for a login and keeps it. The caller must close the Instance's Client.
func (e *Engine) RunLoggedIn(ctx context.Context, request provision.Request, start spec.Start) (*provision.Instance, error) {
	request, start, err := e.complete(request, start)
	if err != nil {
		return nil, err
	}
	return provision.RunLoggedIn(ctx, e.store, request, start)
}

// OpenLedger returns the list of a CI runner's registrations. The caller must Close it.
func (e *Engine) OpenLedger(key string) (*job.Ledger, error) { return job.OpenLedger(e.store.Dir, key) }

// Package github serves a runner scale set of GitHub Actions: a fresh VM for each job, through GitHub's own client.
//
// A runner does not depend on this process. Its VM carries the scale set's key, its name is in a ledger before
// GitHub hears it, and its exit code is left in the guest. So the next start can take over after a kill.
package github

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/wait"
)

// tidyTimeout is how long GitHub gets to remove the registrations, after the last VM has gone.
const tidyTimeout = 15 * time.Second

// Serve runs the scale set's jobs until ctx ends. It then takes no more, and returns once the running ones have finished.
func Serve(ctx context.Context, e *engine.Engine, config Config) error {
	config, err := config.checked()
	if err != nil {
		return err
	}
	secrets, err := config.Credentials.read(ctx)
	if err != nil {
		return err
	}
	dropSecretVariables()
	ledger, err := e.OpenLedger(config.key())
	if errors.Is(err, job.ErrLedgerOpen) {
		return fault.Conflict.Errorf("another process already serves the scale set %q from %s; stop it first", config.Name, e.StateDir())
	}
	if err != nil {
		return err
	}
	defer ledger.Close()

	p := &pool{
		config: config, engine: e, ledger: ledger, wake: wait.NewSignal(),
		service: &service{config: config, credentials: secrets},
		demand:  demand{minIdle: config.MinIdle, max: config.Max},
		listing: listing{engine: e, source: config.Source.String(), running: map[string]*joblist.Entry{}},
	}
	if err := p.service.checkAccess(ctx); err != nil {
		return err
	}
	if err := p.tryVM(ctx); err != nil {
		return err
	}
	p.archive, err = openArchive(ctx, config.CopyRunner, ledger.CacheFolder())
	if err != nil {
		return err
	}
	return p.serve(ctx)
}

// serve runs the pool. The end of signalled only begins the drain, so the work has contexts of its own.
func (p *pool) serve(signalled context.Context) error {
	ctx := context.WithoutCancel(signalled)
	runners, endRunners := context.WithCancelCause(ctx)
	defer endRunners(nil)
	tidying, endTidying := context.WithCancelCause(ctx)
	defer endTidying(nil)
	p.tidying = tidying
	if err := p.takeOver(runners); err != nil {
		return err
	}

	var background sync.WaitGroup
	background.Go(func() { (&subscriber{service: p.service, pool: p}).run(tidying) })
	background.Go(func() { p.archive.keepCurrent(tidying) })
	background.Go(func() {
		<-signalled.Done()
		event.Noticef(ctx, "taking no more jobs; those that run get %s to finish", p.config.DrainTimeout)
		p.drain()
		if wait.Sleep(tidying, p.config.DrainTimeout) == nil {
			endRunners(fault.Timeout.Errorf("it had not finished within %s", p.config.DrainTimeout))
		}
	})
	p.run(runners)
	cutShort := context.Cause(runners)
	endRunners(nil)

	giveUp := time.AfterFunc(tidyTimeout, func() { endTidying(errors.New("this process is ending")) })
	defer giveUp.Stop()
	p.tasks.Wait()
	endTidying(nil)
	background.Wait()
	p.listing.keepUnstarted(0)

	if p.config.DeleteSet && p.service.setID.Load() != 0 {
		if err := p.service.deleteSet(ctx); err != nil {
			return fmt.Errorf("cannot delete the scale set: %s", p.service.describe(err))
		}
	}
	if cutShort != nil {
		return fault.Timeout.Errorf("runners were removed before they had finished; --drain-timeout gives them longer")
	}
	event.Noticef(ctx, "stopped")
	return nil
}

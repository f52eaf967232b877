package github

import (
	"context"
	"fmt"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/wait"
)

// reportTimeout is how long GitHub gets to say how a job went, after its runner's registration has gone.
const reportTimeout = 10 * time.Second

// finish removes a runner's VM and its registration, and logs why it failed if it did. err is set unless run.sh has exited.
func (p *pool) finish(ctx context.Context, in *instance, result exit, err error) {
	switch {
	case err != nil && ctx.Err() != nil:
		p.finishCancelled(ctx, in)
	case err != nil:
		p.finishFailed(ctx, in, err)
	case result.code != 0:
		p.finishFailed(ctx, in, fmt.Errorf("its runner has exited with %d%s", result.code, result.quoted()))
	default:
		p.finishExited(ctx, in, result)
	}
}

func (p *pool) finishCancelled(ctx context.Context, in *instance) {
	cause := context.Cause(ctx)
	event.Noticef(ctx, "removing %s: %v", in.name, cause)
	p.change(func() {
		in.phase = ended
		p.listing.fail(in.name, cause)
	})
	p.discard(ctx, in)
}

func (p *pool) finishFailed(ctx context.Context, in *instance, failure error) {
	event.Warnf(ctx, "%s has failed: %v", in.name, failure)
	warnAll(ctx, in.name, p.refusals(ctx, in.name))
	p.holdBack()
	p.change(func() {
		in.phase = ended
		if in.busy {
			in.enter(exited)
		}
		p.listing.fail(in.name, failure)
	})
	p.discard(ctx, in)
}

// finishExited is for the exit code 0, which run.sh also has after a job that failed, or when GitHub refused it.
func (p *pool) finishExited(ctx context.Context, in *instance, result exit) {
	refusals := p.refusals(ctx, in.name) // the log goes with the VM, before the outcome is known
	p.change(func() { in.enter(exited) })
	runner.FlushMounts(ctx, p.engine, in.name)
	wasRegistered := p.discard(ctx, in)
	state := p.stateOf(in)
	if state.retiring && !state.busy { // it has noticed its removal before we could end it
		return
	}
	if wasRegistered && !state.busy { // GitHub itself removes a runner that has had its job
		event.Warnf(ctx, "the runner in %s has exited without a job%s", in.name, result.quoted())
		warnAll(ctx, in.name, refusals)
		p.holdBack()
		return
	}
	select {
	case <-in.reported:
		if !in.succeeded {
			warnAll(ctx, in.name, refusals)
		}
	case <-p.tidying.Done():
	case <-time.After(reportTimeout):
	}
}

// discard removes a runner's VM and then its registration, and reports whether it still had that.
func (p *pool) discard(ctx context.Context, in *instance) (wasRegistered bool) {
	p.removeVM(ctx, in.name)
	p.change(func() { in.hasVM = false })
	return p.deregister(in.name)
}

func (p *pool) stateOf(in *instance) runnerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return in.runnerState
}

func (e exit) quoted() string {
	if e.output == "" {
		return ""
	}
	return "; its last output: " + e.output
}

// refusals returns the warnings about what the network has refused a VM.
func (p *pool) refusals(ctx context.Context, name string) (warnings []string) {
	if p.engine.CheckNetworkLog(ctx, name) != nil { // it never started, or is not in user mode
		return nil
	}
	p.engine.ReportRefusals(event.With(ctx, func(e event.Event) { warnings = append(warnings, e.Message) }), name)
	return warnings
}

func warnAll(ctx context.Context, name string, warnings []string) {
	for _, warning := range warnings {
		event.Warnf(ctx, "%s: %s", name, warning)
	}
}

// removeVM removes a VM of this scale set, also after a cancellation. One that stays is found at the next start.
func (p *pool) removeVM(ctx context.Context, name string) {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	if err := p.engine.Remove(ctx, name, true); err != nil {
		event.Warnf(ctx, "cannot remove vm %q; the next start tries again: %v", name, err)
	}
}

// deregister removes the registration of a runner whose VM has gone. GitHub refuses that until it has noticed that the job has too.
func (p *pool) deregister(name string) (found bool) {
	ctx := p.tidying
	err := p.service.retry(ctx, "remove the registration of "+name, func() (err error) {
		found, err = p.service.deregister(ctx, name)
		return err
	})
	if err == nil {
		err = p.ledger.Remove(name)
	}
	if err != nil {
		event.Warnf(ctx, "%s may still be registered; the next start removes it: %v", name, err)
	}
	return found
}

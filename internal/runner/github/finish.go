package github

import (
	"context"
	"strings"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

// reportTimeout is how long GitHub gets to say how a job went, after its runner has exited.
const reportTimeout = 30 * time.Second

// finish removes a runner's VM and its registration, and logs why it failed if it did. err is set unless run.sh has exited.
func (p *pool) finish(ctx context.Context, in *instance, result exit, err error) {
	cancelled := err != nil && ctx.Err() != nil
	failed := !cancelled && (err != nil || result.code != 0)
	// run.sh exits with 0 after a job that failed, and GitHub's word may come after the VM and its log have gone.
	refusals := p.refusals(ctx, in.name)
	switch {
	case cancelled:
		event.Noticef(ctx, "removing %s: %v", in.name, context.Cause(ctx))
	case err != nil:
		event.Warnf(ctx, "%s has failed: %v", in.name, err)
	case failed:
		event.Warnf(ctx, "the runner in %s has exited with %d%s", in.name, result.code, result.quoted())
	}
	if failed {
		warnAll(ctx, in.name, refusals)
		p.holdBack()
	}
	p.change(func() {
		in.phase = exited
		if cancelled || failed && !in.busy {
			in.phase = ended
		}
	})

	p.removeVM(ctx, in.name)
	p.tasks.Go(func() { p.deregister(in.name) })
	p.change(func() { in.hasVM = false })
	if cancelled || failed && !p.stateOf(in).busy {
		return
	}

	select {
	case <-in.reported:
	case <-p.tidying.Done():
	case <-time.After(reportTimeout):
	}
	state := p.stateOf(in)
	switch {
	case failed:
	case !state.completed.IsZero() && !strings.EqualFold(in.result, "succeeded"):
		warnAll(ctx, in.name, refusals)
	case !state.busy:
		event.Warnf(ctx, "the runner in %s has exited, and GitHub has reported no job for it%s", in.name, result.quoted())
		warnAll(ctx, in.name, refusals)
		p.holdBack()
	}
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
func (p *pool) deregister(name string) {
	ctx := p.tidying
	err := p.service.retry(ctx, "remove the registration of "+name, func() error { return p.service.deregister(ctx, name) })
	if err == nil {
		err = p.ledger.Remove(name)
	}
	if err != nil {
		event.Warnf(ctx, "%s may still be registered; the next start removes it: %v", name, err)
	}
}

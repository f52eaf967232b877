package github

import (
	"context"
	"fmt"
	"time"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/wait"
)

const (
	registerTimeout = 15 * time.Minute
	copyTimeout     = 15 * time.Minute
	// maxConfigAge is the age at which a runner's secret is replaced before use, as after a long wait for a place.
	maxConfigAge = 15 * time.Minute
)

// instance is one runner with its VM. Both have its name.
type instance struct {
	name     string
	cancel   context.CancelCauseFunc
	reported chan struct{} // closed when GitHub calls its job complete

	// The pool's lock guards the rest.
	runnerState
	vmid         string
	wait         capacity.Wait // for a place on the host
	hasNews      bool          // GitHub has named its job to this process
	succeeded    bool          // GitHub has said so of that job
	retireDelays backoff
}

// enter begins a phase. The caller holds the pool's lock.
func (in *instance) enter(next phase) {
	in.phase = next
	in.since = time.Now()
}

// registration is the outcome of registering a runner.
type registration struct {
	jitConfig string
	at        time.Time
	err       error
}

// launch makes a runner's VM, starts the runner in it, and returns when that has exited.
func (p *pool) launch(ctx context.Context, in *instance) (exit, error) {
	// GitHub is asked during the boot, so that its answer costs the job no time.
	registering, stopRegistering := context.WithCancel(ctx)
	defer stopRegistering()
	pending := make(chan registration, 1)
	go func() { pending <- p.register(registering, in.name) }()

	vm, err := p.boot(ctx, in)
	if err != nil {
		stopRegistering()
		<-pending
		return exit{}, err
	}
	defer vm.Client.Close()
	registered := <-pending
	if time.Since(registered.at) > maxConfigAge {
		registered = p.register(ctx, in.name)
	}
	if registered.err != nil {
		return exit{}, registered.err
	}

	// From here on the runner may get a job, so it is retired only with GitHub's consent.
	p.change(func() { in.enter(running) })
	if ctx.Err() != nil {
		return exit{}, context.Cause(ctx)
	}
	event.Noticef(ctx, "%s is up", in.name)
	exit, err := startRunner(ctx, vm, p.config.RunnerDir, registered.jitConfig)
	if err != nil {
		exit, err = p.followAgain(ctx, in, err)
	}
	exit.output = hide(exit.output, registered.jitConfig)
	return exit, err
}

func (p *pool) register(ctx context.Context, name string) registration {
	result := registration{at: time.Now()}
	if result.err = p.ledger.Add(name); result.err != nil {
		return result
	}
	result.err = wait.Within(ctx, registerTimeout, "GitHub did not register the runner", func(ctx context.Context) error {
		return p.service.retry(ctx, "register "+name, func() (err error) {
			// A request that was cut off could still register the runner, after we had looked for it.
			result.jitConfig, err = p.service.register(p.tidying, name)
			return err
		})
	})
	return result
}

// request describes a VM of this scale set.
func (p *pool) request(name string) provision.Request {
	request := p.config.Template.Request(p.config.Source, name)
	request.Keeper = p.keeper()
	return request
}

// boot returns a new VM, logged in, that has the runner's files.
func (p *pool) boot(ctx context.Context, in *instance) (*provision.Instance, error) {
	start := p.config.Template.Start()
	start.Queue = true
	observed := capacity.Observe(ctx, func(wait capacity.Wait) { p.change(func() { in.wait = wait }) })
	vm, err := p.engine.RunLoggedIn(observed, p.request(in.name), start)
	if err != nil {
		return nil, err
	}
	p.change(func() { in.vmid = vm.Started.VMID })
	if p.archive == nil {
		return vm, nil
	}
	err = wait.Within(ctx, copyTimeout, "it did not finish", func(ctx context.Context) error {
		return p.archive.copyTo(ctx, vm.Client, p.config.RunnerDir)
	})
	if err != nil {
		_ = vm.Client.Close()
		return nil, fmt.Errorf("cannot copy the runner in: %w", err)
	}
	return vm, nil
}

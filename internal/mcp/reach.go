package mcp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/wait"
)

// flushTimeout keeps a guest that hangs from delaying its removal for long.
const flushTimeout = 30 * time.Second

// machine is a VM within the agent's reach. Its vmid tells it from a later VM of the same name.
type machine struct {
	name, vmid string
	instance   *provision.Instance // nil unless the agent has made it
	image      string              // by the name under which it is on offer

	desktop      desktop
	refusalsTold sync.Map // a set of messages
}

func newMachine(vm spec.Status) *machine {
	return &machine{name: vm.Name, vmid: vm.VMID, desktop: newDesktop()}
}

func (m *machine) own() bool { return m.instance != nil }

// reach is every VM that the agent can see. A tool gets a VM from nowhere else.
type reach struct {
	engine *engine.Engine
	maxOwn int
	// nameRequired keeps a call that names no VM from landing in the operator's because another has gone.
	nameRequired bool

	mu       sync.Mutex
	machines []*machine
	leaving  []string // the names of own VMs that are out of reach, but that a failed removal has left on the host
	taken    int      // the agent's own VMs, with those that are being made or removed
}

func newReach(ctx context.Context, e *engine.Engine, config Config) (*reach, error) {
	creates := len(config.Images)+len(config.WarmImages)+len(config.WarmVMs) > 0
	r := &reach{engine: e, maxOwn: config.MaxVMs}
	for _, name := range config.VMs {
		vm, err := e.Inspect(ctx, strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if vm.VMID == "" { // it could not be told from a later one
			return nil, fault.Conflict.Errorf("vm %q is broken: %s", vm.Name, vm.Error)
		}
		if slices.ContainsFunc(r.machines, func(m *machine) bool { return m.name == vm.Name }) {
			continue
		}
		warnOfListedVM(ctx, vm)
		r.machines = append(r.machines, newMachine(vm))
	}
	listed := len(r.machines)
	r.nameRequired = listed > 1 || (listed == 1 && creates)
	return r, nil
}

func (r *reach) all() []*machine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.machines)
}

// find returns the VM that the agent has named, and a context in which its name stands for no other.
func (r *reach) find(ctx context.Context, name string) (*machine, context.Context, error) {
	m, err := r.lookUp(strings.TrimSpace(name))
	if err != nil {
		return nil, nil, err
	}
	ctx = engine.Expecting(ctx, m.name, m.vmid)
	return m, ctx, r.engine.CheckExpected(ctx, m.name)
}

// lookUp gives one answer for a VM that does not exist and for one that is out of reach.
func (r *reach) lookUp(name string) (*machine, error) {
	machines := r.all()
	if name == "" && len(machines) == 1 && !r.nameRequired {
		return machines[0], nil
	}
	var names []string
	for _, m := range machines {
		if m.name == name {
			return m, nil
		}
		names = append(names, m.name)
	}
	switch {
	case len(machines) == 0:
		return nil, fault.NotFound.Errorf("you have no VM; see vm_list")
	case name == "":
		return nil, fault.Invalid.Errorf("give `vm`, one of: %s", strings.Join(names, ", "))
	}
	return nil, fault.NotFound.Errorf("you have no vm %.70q; `vm` is one of: %s", name, strings.Join(names, ", "))
}

// whileRunning calls use for the verbs that take no lock, and so know a VM only by its name.
// Its context ends with this run of the VM, so that a long call cannot go on in a later VM of that name.
func (r *reach) whileRunning(ctx context.Context, name string, use func(context.Context, *machine) error) error {
	m, ctx, err := r.find(ctx, name)
	if err != nil {
		return err
	}
	ctx, stop, err := r.engine.UntilEnded(ctx, m.name)
	if fault.KindOf(err) == fault.Conflict {
		return fmt.Errorf("%w, with vm_start", err)
	}
	if err != nil {
		return err
	}
	defer stop()
	if err := r.engine.CheckExpected(ctx, m.name); err != nil { // the run that was found may be another VM's
		return err
	}
	return use(ctx, m)
}

// inspect describes a VM. It fails with fault.NotFound if the VM is gone, even if another has its name.
func (r *reach) inspect(ctx context.Context, m *machine) (spec.Status, error) {
	vm, err := r.engine.Inspect(ctx, m.name)
	if err == nil && vm.VMID != m.vmid {
		return spec.Status{}, fault.NotFound.Errorf("vm %q has been removed", m.name)
	}
	return vm, err
}

// forgetGone drops the VMs that somebody else has removed, which frees their share of the limit.
func (r *reach) forgetGone(ctx context.Context) {
	for _, m := range r.all() {
		if _, err := r.inspect(ctx, m); fault.KindOf(err) == fault.NotFound {
			r.giveUp(ctx, m)
		}
	}
	r.mu.Lock()
	leaving := r.leaving
	r.leaving = nil
	r.mu.Unlock()
	for _, name := range leaving {
		r.releaseIfGone(ctx, name)
	}
}

// releaseIfGone frees an own VM's share of the limit, and reports whether it could. If not, forgetGone tries again.
func (r *reach) releaseIfGone(ctx context.Context, name string) bool {
	_, err := r.engine.Inspect(context.WithoutCancel(ctx), name)
	if fault.KindOf(err) == fault.NotFound {
		r.release()
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leaving = append(r.leaving, name)
	return false
}

// add calls start for a VM of the agent's own, unless the agent has as many as it may.
func (r *reach) add(ctx context.Context, name, image string, start func() (*provision.Instance, error)) (*machine, error) {
	r.forgetGone(ctx)
	if !r.take() {
		return nil, fault.Conflict.Errorf("you have as many VMs as you may create (%d); use one of them, or free one with vm_remove", r.maxOwn)
	}
	instance, err := start()
	if err != nil {
		r.releaseIfGone(ctx, name)
		return nil, err
	}
	m := newMachine(instance.Started.Status)
	m.instance = instance
	m.image = image
	slog.Info(fmt.Sprintf("made vm %q from %s", m.name, image))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machines = append(r.machines, m)
	return m, nil
}

func (r *reach) take() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken >= r.maxOwn {
		return false
	}
	r.taken++
	return true
}

func (r *reach) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken--
}

// drop takes a VM out of reach, and reports whether it was within it.
func (r *reach) drop(m *machine) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.machines, m)
	if i >= 0 {
		r.machines = slices.Delete(r.machines, i, i+1)
	}
	return i >= 0
}

// giveUp takes a VM out of reach, and discards it if it is the agent's own.
// It reports whether all went well. A warning says why not.
func (r *reach) giveUp(ctx context.Context, m *machine) bool {
	if !r.drop(m) || !m.own() {
		return true
	}
	return r.discard(ctx, m)
}

// discard removes an own VM from the host, also after a cancellation, and reports whether it is gone.
func (r *reach) discard(ctx context.Context, m *machine) bool {
	ctx = context.WithoutCancel(ctx)
	if _, err := r.inspect(ctx, m); err == nil {
		r.flushMounts(ctx, m)
	}
	m.instance.Discard(ctx)
	if _, err := r.inspect(ctx, m); fault.KindOf(err) != fault.NotFound {
		slog.Warn(fmt.Sprintf("vm %q is still on the host", m.name))
		return r.releaseIfGone(ctx, m.name)
	}
	r.release()
	slog.Info(fmt.Sprintf("removed vm %q", m.name))
	return true
}

// flushMounts brings the guest's last writes to the folders that the operator has mounted.
func (r *reach) flushMounts(ctx context.Context, m *machine) {
	err := wait.Within(ctx, flushTimeout, "the guest did not write its mounts out", func(ctx context.Context) error {
		return r.engine.FlushMounts(ctx, m.name)
	})
	if err != nil {
		event.Warnf(ctx, "vm %q: %v", m.name, err)
	}
}

// giveUpAll gives up all the VMs at once, since a client soon kills a server that it has left.
func (r *reach) giveUpAll(ctx context.Context) {
	var removals sync.WaitGroup
	for _, m := range r.all() {
		removals.Go(func() { r.giveUp(ctx, m) })
	}
	removals.Wait()
}

// hideReplacement keeps from the agent that another VM has taken a name.
func hideReplacement(err error) error {
	if errors.Is(err, engine.ErrReplaced) {
		return fault.NotFound.Errorf("that VM has been removed; see vm_list")
	}
	return err
}

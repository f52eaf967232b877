package engine

import (
	"cmp"
	"context"

	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// complete checks a request for a new VM, and fills in its defaults and those of its first start.
func (e *Engine) complete(request provision.Request, start spec.Start) (provision.Request, spec.Start, error) {
	var err error
	if request.Settings, err = e.admit(request.Settings); err != nil {
		return request, start, err
	}
	request.ImageMayBeFile = e.hostFiles
	request.Explicit = request.Settings
	if request.Clone == nil {
		request.Settings = request.Settings.Or(request.Defaults).Or(e.defaults.Settings)
	}
	accel, _ := spec.Accelerator.In(request.Settings)
	start.Accel = cmp.Or(start.Accel, accel)
	return request, e.defaults.start(start), nil
}

// Create makes a VM, from an image or as a clone, and does not boot it. vnc is only checked.
func (e *Engine) Create(ctx context.Context, request provision.Request, vnc *spec.VNC) (spec.Status, error) {
	request, start, err := e.complete(request, spec.Start{VNC: vnc})
	if err != nil {
		return spec.Status{}, err
	}
	return provision.Create(ctx, e.store, request, start.VNC)
}

// Run creates and starts a VM, all or nothing.
func (e *Engine) Run(ctx context.Context, request provision.Request, start spec.Start) (power.Started, error) {
	request, start, err := e.complete(request, start)
	if err != nil {
		return power.Started{}, err
	}
	return provision.Run(ctx, e.store, request, start)
}

// RunJob runs one command in a VM of its own, and returns its exit code.
func (e *Engine) RunJob(ctx context.Context, j job.Job) (int, error) {
	var err error
	if j.VM, j.Start, err = e.complete(j.VM, j.Start); err != nil {
		return 0, err
	}
	return job.Run(ctx, e.store, j)
}

// Set changes a VM's settings. No default applies.
func (e *Engine) Set(ctx context.Context, name string, change spec.Change) (spec.Status, error) {
	change, err := e.admit(change)
	if err != nil {
		return spec.Status{}, err
	}
	return provision.Set(ctx, e.store, name, change)
}

// Expecting returns a context in which the name stands only for the VM with this vmid. Every verb that changes
// a VM then fails with a conflict if the name belongs to another. An empty vmid expects nothing.
func Expecting(ctx context.Context, name, vmid string) context.Context {
	return store.Expecting(ctx, name, vmid)
}

// UnreadableID is the vmid to expect of a VM whose record is too damaged to show one.
const UnreadableID = store.UnreadableID

// ErrReplaced marks the conflict of a context that is Expecting another VM.
var ErrReplaced = store.ErrReplaced

// CheckExpected fails if the name belongs to another VM than ctx is Expecting. It is for the verbs that take no lock.
func (e *Engine) CheckExpected(ctx context.Context, name string) error {
	return e.store.CheckExpected(ctx, name)
}

// Remove ends a VM at once and removes it. A missing one is no error.
func (e *Engine) Remove(ctx context.Context, name string, force bool) error {
	return provision.Remove(ctx, e.store, name, force)
}

// BeginRemoval is the quick way to Remove many VMs. The caller must End it.
func (e *Engine) BeginRemoval() *provision.Removal { return provision.BeginRemoval(e.store) }

// RemoveInstance is a forced Remove of the VM with this vmid, never of a later one with its name.
func (e *Engine) RemoveInstance(ctx context.Context, name, vmid string) error {
	return provision.RemoveInstance(ctx, e.store, name, vmid)
}

// Prunable lists the VMs that Prune may remove: those that are stopped, and that no program keeps or is starting.
func (e *Engine) Prunable(ctx context.Context) ([]spec.Status, error) {
	return provision.Prunable(ctx, e.store)
}

// Prune removes those of the Prunable vms that are still as they were listed, and returns them. It may also fail for some.
func (e *Engine) Prune(ctx context.Context, vms []spec.Status) ([]spec.Status, error) {
	return provision.Prune(ctx, e.store, vms)
}

// Inspect describes a VM, also a broken one.
func (e *Engine) Inspect(ctx context.Context, name string) (spec.Status, error) {
	return status.Inspect(ctx, e.store, name)
}

// List describes every VM, in order of name.
func (e *Engine) List(ctx context.Context) ([]spec.Status, error) { return status.List(ctx, e.store) }

// Console says how to reach a VM's screen and shell.
func (e *Engine) Console(ctx context.Context, name string) (status.Console, error) {
	return status.ConsoleOf(ctx, e.store, name)
}

// Start boots a VM, or resumes a suspended one.
func (e *Engine) Start(ctx context.Context, name string, start spec.Start) (power.Started, error) {
	return power.Start(ctx, e.store, name, e.defaults.start(start))
}

// Stop shuts a VM down.
func (e *Engine) Stop(ctx context.Context, name string, o power.StopOptions) error {
	o.Login = e.defaults.login(o.Login)
	return power.Stop(ctx, e.store, name, o)
}

// Restart shuts a VM down, if it runs, and boots it.
func (e *Engine) Restart(ctx context.Context, name string, stop power.StopOptions, start spec.Start) (power.Started, error) {
	stop.Login = e.defaults.login(stop.Login)
	return power.Restart(ctx, e.store, name, stop, e.defaults.start(start))
}

// Suspend saves a running guest and ends its QEMU.
func (e *Engine) Suspend(ctx context.Context, name string) error {
	return power.Suspend(ctx, e.store, name)
}

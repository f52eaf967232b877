package provision

import (
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/vm/finisher"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

// Run creates and starts a VM, all or nothing.
func Run(ctx context.Context, s *store.Store, request Request, start spec.Start) (power.Started, error) {
	vm, err := run(ctx, s, request, start, process.ID{})
	if err != nil {
		return power.Started{}, err
	}
	vm.logOut()
	return vm.Started, nil
}

// RunTemporary is Run for a VM that ends with this process at the latest. It waits for a login.
// The caller must End or Discard the VM.
func RunTemporary(ctx context.Context, s *store.Store, request Request, start spec.Start) (*Instance, error) {
	start.Wait = true
	return runOwned(ctx, s, request, start)
}

// StartTemporary is RunTemporary for a caller that logs in by itself. It waits for a login only if start says so.
func StartTemporary(ctx context.Context, s *store.Store, request Request, start spec.Start) (*Instance, error) {
	vm, err := runOwned(ctx, s, request, start)
	if err != nil {
		return nil, err
	}
	vm.logOut()
	vm.Client = nil
	return vm, nil
}

func runOwned(ctx context.Context, s *store.Store, request Request, start spec.Start) (*Instance, error) {
	self, err := process.Identify(os.Getpid())
	if err != nil {
		return nil, err
	}
	return run(ctx, s, request, start, self)
}

// Instance is a VM that was just made and started, with what this process still holds of it.
type Instance struct {
	Started power.Started
	Client  *guest.Client // nil unless the start logged in

	store    *store.Store
	finisher *finisher.Finisher // nil unless the VM is temporary

	keepOnFailure bool
}

// run makes a temporary VM if there is an owner.
func run(ctx context.Context, s *store.Store, request Request, start spec.Start, owner process.ID) (*Instance, error) {
	if accel, _ := spec.Accelerator.In(request.Settings); accel == spec.KVM { // say so before a long pull
		if err := power.RequireKVM(); err != nil {
			return nil, err
		}
	}
	d, place, err := planWithPlace(ctx, s, request, start)
	if err != nil {
		return nil, err
	}
	defer place.Release()
	if err := power.CheckPorts(d.SSH, d.Publish, start.VNC, d.Net.Mode); err != nil {
		return nil, err
	}
	d.Owner = owner
	d.mustStart = true
	instance, err := createAndStart(ctx, s, d, start)
	if err != nil {
		return nil, err
	}
	place.Release() // QEMU has it now
	instance.Client, err = power.AwaitReady(ctx, s, &instance.Started, start)
	if err == nil {
		return instance, nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		err = saveDiagnostics(context.WithoutCancel(ctx), s, d.Name, err)
	}
	instance.End(ctx, true)
	return nil, err
}

func createAndStart(ctx context.Context, s *store.Store, d *draft, start spec.Start) (*Instance, error) {
	vm, err := create(ctx, s, d)
	if err != nil {
		return nil, err
	}
	started, err := power.StartLocked(ctx, vm.Locked, start)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		if !undoCreate(ctx, vm.Locked) {
			vm.finisher.HandOver()
			vm.finisher = nil
		}
		vm.unlock()
		return nil, err
	}
	instance := &Instance{Started: started, store: s}
	if vm.Temporary() { // its finisher watches it to the end
		instance.finisher = vm.finisher
		vm.finisher = nil
		instance.keepOnFailure = d.request.KeepOnFailure
	}
	vm.unlock()
	return instance, nil
}

func (i *Instance) logOut() {
	if i.Client != nil {
		_ = i.Client.Close()
	}
}

// Discard removes the VM, also after a cancellation. If that fails, the finisher of a temporary VM takes over.
func (i *Instance) Discard(ctx context.Context) {
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	i.logOut()
	if err := RemoveInstance(ctx, i.store, i.Started.Name, i.Started.VMID); err != nil {
		event.Warnf(ctx, "could not remove vm %q: %v", i.Started.Name, err)
		i.finisher.HandOver()
		return
	}
	i.finisher.Dismiss()
}

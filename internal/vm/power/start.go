package power

import (
	"context"
	"errors"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// Started is the outcome of a start.
type Started struct {
	spec.Status
	AlreadyRunning bool `json:"already_running" jsonschema:"the VM was running before this request"`
	Resumed        bool `json:"-"`
}

// Start boots a VM, or resumes a suspended one. If it then waits in vain, the VM is left running.
func Start(ctx context.Context, s *store.Store, name string, o spec.Start) (Started, error) {
	vm, place, err := acquireWithPlace(ctx, s, name, o)
	if err != nil {
		return Started{}, err
	}
	started, err := StartLocked(ctx, vm, o)
	place.Release()
	vm.Unlock()
	if err != nil {
		return Started{}, err
	}
	client, err := AwaitReady(ctx, s, &started, o)
	if client != nil {
		_ = client.Close()
	}
	if err != nil {
		recordFailedWait(ctx, s, started, err)
	}
	return started, err
}

// StartLocked is the part of Start that holds the VM's lock. AwaitReady follows it. The caller has the VM's place.
func StartLocked(ctx context.Context, vm *store.Locked, o spec.Start) (Started, error) {
	if err := o.Check(vm.Net.Mode, vm.HasLoader()); err != nil {
		return Started{}, err
	}
	vm.ForgetFailedStart()
	started := Started{AlreadyRunning: vm.Running()}
	var err error
	if started.AlreadyRunning {
		err = startRunning(ctx, vm, o)
	} else {
		started.Resumed, err = resumeOrBoot(ctx, vm, o)
	}
	if err != nil {
		if !cancelled(ctx) {
			vm.RecordFailedStart(err)
			recordFailedRun(vm, err)
		}
		return Started{}, err
	}
	started.Status = status.Describe(vm.Store, vm.Record)
	return started, nil
}

// recordFailedRun makes a start's failure the VM's last exit, which would otherwise be that of an earlier run.
// A VM that still runs, or is still suspended, has not ended.
func recordFailedRun(vm *store.Locked, failure error) {
	run := vm.Store.Run(vm.Name)
	if vm.Saved == nil && !run.QEMU.Alive() && !run.Supervisor.Alive() {
		vm.RecordExit(supervisor.Ended(supervisor.Failed, failure.Error()))
	}
}

// cancelled reports whether the caller gave up, which is no failure of the VM.
func cancelled(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

// recordFailedWait records a start whose guest never answered, unless the VM has been started again meanwhile.
func recordFailedWait(ctx context.Context, s *store.Store, started Started, failure error) {
	if cancelled(ctx) {
		return
	}
	const lockTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockTimeout)
	defer cancel()
	vm, err := s.Lock(ctx, started.Name)
	if err != nil {
		return
	}
	defer vm.Unlock()
	if vm.Load() != nil || vm.VMID != started.VMID {
		return
	}
	if pid := s.Run(vm.Name).QEMU.PID; pid == 0 || pid == started.PID {
		vm.RecordFailedStart(failure)
	}
}

// startRunning is a start of a VM that already runs.
func startRunning(ctx context.Context, vm *store.Locked, o spec.Start) error {
	if o.VNC != nil || o.ShowPicker || o.BootArgs != "" {
		event.Warnf(ctx, "vm %q is already running, so its VNC and boot settings stay as they are; stop it to change them", vm.Name)
	}
	return reviveSupervisor(ctx, vm)
}

// reviveSupervisor gives a running VM a new supervisor if its own has died. That brings a dead network back too.
func reviveSupervisor(ctx context.Context, vm *store.Locked) error {
	run := vm.Store.Run(vm.Name)
	if run.Supervisor.Alive() {
		return nil
	}
	sockets, err := run.Bind()
	if err != nil {
		return err
	}
	defer sockets.Close()
	return launchSupervisor(ctx, vm, supervisor.Plan{Run: run}, sockets)
}

// WarnUnusedVNC tells a caller who gave VNC settings to a verb that starts nothing.
func WarnUnusedVNC(ctx context.Context, vnc *spec.VNC) {
	if vnc != nil {
		event.Warnf(ctx, "VNC settings are not saved; give them to %s", vocab.Start)
	}
}

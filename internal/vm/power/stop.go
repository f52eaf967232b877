package power

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// DefaultStopTimeout is how long a guest gets to shut down before its power is cut.
const DefaultStopTimeout = time.Minute

// StopOptions say how to stop a VM.
type StopOptions struct {
	Force   bool // cut the power at once, or discard saved RAM
	Timeout time.Duration
	Login   guest.Login // overrides parts of the VM's own
}

// Stop shuts a VM down. A stopped one is no error, and a suspended one stays so unless forced.
// It ends any start of the VM that waits for a place.
func Stop(ctx context.Context, s *store.Store, name string, o StopOptions) error {
	if _, err := s.Read(name); !errors.Is(err, store.ErrMissing) {
		cancelQueued(ctx, s, name)
	}
	if o.Force {
		return forceStop(ctx, s, name)
	}
	vm, err := s.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	// The guest of a record that cannot be used must still be able to shut down.
	recordErr := vm.Load()
	if errors.Is(recordErr, store.ErrMissing) {
		return recordErr
	}
	switch {
	case !vm.Running():
		err = endUnrecordedQEMU(ctx, vm, false)
	case vm.Saved == nil:
		err = shutDown(ctx, vm, o, recordErr == nil)
	}
	if err != nil {
		return err
	}
	if err := Halt(ctx, vm, syscall.SIGTERM); err != nil {
		return err
	}
	if vm.Saved != nil {
		event.Noticef(ctx, "vm %q is suspended and keeps its RAM; %s discards that", name, vocab.Force)
	}
	return nil
}

// stoppingLock is held while a stop waits for its guest.
func stoppingLock(name string) string { return "stopping-" + name }

// shutDown returns once the guest has shut down, or has had its time.
func shutDown(ctx context.Context, vm *store.Locked, o StopOptions, recordUsable bool) error {
	stopping, err := vm.Store.Dir.Lock(ctx, stoppingLock(vm.Name))
	if err != nil {
		return err
	}
	defer stopping.Unlock()
	timeout := cmp.Or(o.Timeout, DefaultStopTimeout)
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if recordUsable {
		_ = Reconcile(bounded, vm) // a guest that cannot run has its power cut by the caller
	}
	if run := vm.Store.Run(vm.Name); run.HasNetworkProcess() && !run.Network.Alive() {
		_ = reviveSupervisor(bounded, vm) // without a network the guest cannot be asked, and the caller says so
	}
	run := vm.Store.Run(vm.Name)
	var asking sync.WaitGroup
	var sshErr error
	asking.Go(func() { sshErr = askToShutDown(bounded, vm, o.Login, timeout) })
	waitErr := run.QEMU.Wait(bounded)
	cancel()
	asking.Wait()
	switch {
	case waitErr == nil:
		if !run.Supervisor.Alive() && vm.Store.Run(vm.Name).QEMU == run.QEMU { // no supervisor saw the end
			supervisor.CleanUp(ctx, vm.Folder, run.Net)
			vm.RecordExit(supervisor.Ended(supervisor.Shutdown, ""))
		}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case sshErr != nil:
		event.Warnf(ctx, "vm %q did not shut down within %s, so its power is cut; asking over SSH failed: %v", vm.Name, timeout, sshErr)
	default:
		event.Warnf(ctx, "vm %q did not shut down within %s, so its power is cut", vm.Name, timeout)
	}
	return nil
}

// askToShutDown asks over SSH first, since macOS often ignores the power button. It returns why SSH failed, if it did.
func askToShutDown(ctx context.Context, vm *store.Locked, login guest.Login, timeout time.Duration) error {
	askOverSSH := func(ctx context.Context, open access.Opener[*guest.Client]) error {
		target, err := access.SSHTarget(ctx, vm.Store, vm.Name, login)
		if err != nil {
			return err
		}
		client, err := open(ctx, target)
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Shutdown(ctx)
	}
	pressPowerButton := func() {
		_ = access.WithMonitor(ctx, vm.Store, vm.Name, func(monitor *qemu.Monitor) error { return monitor.PowerButton(ctx) })
	}
	firstTry, cancel := context.WithTimeout(ctx, timeout/4)
	defer cancel()
	firstErr := askOverSSH(firstTry, guest.Connect)
	if firstErr == nil {
		if wait.Sleep(ctx, timeout/2) == nil {
			pressPowerButton()
		}
		return nil
	}
	pressPowerButton()
	// A guest that is still booting hears neither yet.
	if askOverSSH(ctx, guest.Wait) == nil {
		return nil
	}
	return firstErr
}

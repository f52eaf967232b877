package power

import (
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// LiveSettings lets a VM's supervisor read what the record asks of its network.
func LiveSettings(s *store.Store, name string) supervisor.ReadSettings {
	return func(qemuID process.ID) (supervisor.LiveSettings, error) {
		record, err := s.Read(name)
		if err != nil {
			return supervisor.LiveSettings{}, err
		}
		rules := usernet.Rules{Policy: record.Policy(), Offline: record.ConfigOf(qemuID).Offline}
		return supervisor.LiveSettings{Ports: portsOf(record.Config), Rules: rules, Mounts: record.Mounts, VMID: record.VMID}, nil
	}
}

func portsOf(config spec.Config) supervisor.Ports {
	return supervisor.Ports{SSH: config.SSH, Publish: config.Publish}
}

// ChangeNetwork calls save, which changes the config in the record from old to next.
// If the VM is running, its new ports, policy and mounts are in force when this returns.
func ChangeNetwork(ctx context.Context, vm *store.Locked, old, next spec.Config, save func() error) error {
	altered := spec.Spec{Config: old}.ChangeTo(spec.Spec{Config: next})
	policy := altered.Has(spec.Egress) || altered.Has(spec.Allow) || altered.Has(spec.Deny)
	ports := altered.Has(spec.SSHPort) || altered.Has(spec.Publish)
	mounts := altered.Has(spec.Mounts)
	run := vm.Store.Run(vm.Name)
	switch {
	case !run.QEMU.Alive(), !policy && !ports && !mounts:
		return save()
	case run.HasSlirp() && (policy || mounts):
		return fault.Conflict.Errorf("vm %q was started by an earlier release, whose network has no rules or mounts; first run %s or %s",
			vm.Name, vocab.Stop.On(vm.Name), vocab.Suspend.On(vm.Name))
	case run.HasSlirp():
		if err := save(); err != nil {
			return err
		}
		event.Noticef(ctx, "vm %q is running; the change holds from its next start", vm.Name)
		return nil
	}
	if err := reviveSupervisor(ctx, vm); err != nil {
		return err
	}
	if mounts {
		return changeMounts(ctx, vm, old, next, save)
	}
	return supervisor.Change(ctx, vm.Folder, portsOf(next), save)
}

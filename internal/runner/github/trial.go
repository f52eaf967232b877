package github

import (
	"context"
	"slices"
	"strings"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
)

// tryVM makes one VM and removes it, so that a mistake in its settings shows now and not at the first job.
// That also pulls the image, or prepares a warm source's RAM.
func (p *pool) tryVM(ctx context.Context) error {
	if p.config.Max > 1 && hasFixedPort(p.config.Template.Settings) {
		return fault.Invalid.Errorf("two VMs cannot have the same host port; give auto as the port, or --max 1")
	}
	vm, err := p.engine.Create(ctx, p.request(p.newName()), nil)
	if err != nil {
		return err
	}
	p.removeVM(ctx, vm.Name)

	if vm.Egress == egress.None && !p.config.Template.Settings.Has(spec.Egress) {
		event.Warnf(ctx, "a VM may reach only what its rules allow (%s), and its runner must reach GitHub; --egress public makes the rules exceptions", strings.Join(vm.Allow, ", "))
	}
	limits, err := p.engine.Limits()
	if err != nil {
		return err
	}
	if limits.MemoryMiB > 0 && vm.MemoryMiB() > limits.MemoryMiB {
		return fault.Conflict.Errorf("no VM can ever start, since each has %s of memory and the host's limit is %s; see `cocoon-macos limit`",
			size.Format(vm.MemoryMiB()*size.MiB), size.Format(limits.MemoryMiB*size.MiB))
	}
	if vm.Accel == spec.KVM {
		return power.RequireKVM()
	}
	return nil
}

func hasFixedPort(settings spec.Change) bool {
	ssh, _ := spec.SSHPort.In(settings)
	published, _ := spec.Publish.In(settings)
	return ssh != nil && ssh.Host != 0 || slices.ContainsFunc(published, func(port network.Port) bool { return port.Host != 0 })
}

package provision

import (
	"context"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// planWithPlace is plan for a VM that is to start. It also takes the VM's place, which the caller must release.
// Nothing is made before that, so a waiter that is killed leaves nothing.
func planWithPlace(ctx context.Context, s *store.Store, request Request, start spec.Start) (*draft, *capacity.Place, error) {
	d, err := plan(ctx, s, request, start)
	if err != nil {
		return nil, nil, err
	}
	if err := pinMemory(ctx, s, d); err != nil {
		return nil, nil, err
	}
	place := power.PlaceFor(s, d.Record)
	for {
		err := place.Take(ctx)
		if err == nil {
			return d, place, nil
		}
		if power.MayWait(err, start) {
			d, err = awaitPlace(ctx, s, d, place, start)
		}
		if err != nil {
			place.Release()
			return nil, nil, err
		}
		place = power.RenewPlace(s, place, d.Record)
	}
}

// pinMemory gives the draft its image's memory ahead of the pull, if the host's limits count that.
// It then stays as if it were given, so that a tag which moves meanwhile cannot outgrow the place.
func pinMemory(ctx context.Context, s *store.Store, d *draft) error {
	request := &d.request
	if request.Clone != nil || request.Image == "" || request.Settings.Has(spec.Memory) {
		return nil
	}
	limits, err := power.Capacity(s).Limits()
	if err != nil || limits.MemoryMiB == 0 {
		return err
	}
	config, err := peekConfig(ctx, s, *request)
	if err != nil {
		return err
	}
	if config != nil && config.Defaults.MemoryMiB != 0 {
		d.Hardware.MemoryMiB = config.Defaults.MemoryMiB
	}
	spec.Memory.Set(&request.Settings, d.Hardware.MemoryMiB)
	spec.Memory.Set(&request.Explicit, d.Hardware.MemoryMiB)
	return d.Hardware.Check()
}

func peekConfig(ctx context.Context, s *store.Store, request Request) (*image.Config, error) {
	if request.Resolved != nil {
		return request.Resolved.Config, nil
	}
	return s.Images.PeekConfig(ctx, request.Image, request.resolveOptions(ctx))
}

// awaitPlace waits for the draft's place and then plans the VM again, since a clone's source may have been replaced meanwhile.
func awaitPlace(ctx context.Context, s *store.Store, d *draft, place *capacity.Place, start spec.Start) (*draft, error) {
	request := d.request
	if request.Clone == nil && request.Image != "" && request.Resolved == nil { // a mistyped name must not wait its turn to fail
		if err := s.Images.CheckSource(request.Image, request.resolveOptions(ctx)); err != nil {
			return nil, err
		}
	}
	if err := power.AwaitPlace(ctx, place, start); err != nil {
		return nil, err
	}
	request.Name = d.Name
	next, err := plan(ctx, s, request, start)
	if err != nil {
		return nil, err
	}
	next.VMID = d.VMID
	return next, nil
}

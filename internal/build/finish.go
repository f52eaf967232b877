package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
)

// shutdownTimeout is longer than a stop's, since much may be left to do after an install.
const shutdownTimeout = 5 * time.Minute

// finish takes the steps that follow the last instruction, and stores the image.
func (b *builder) finish(ctx context.Context, settings spec.Spec) (image.Image, error) {
	hasChanged := !b.position.finished.IsZero()
	needsIdentity := b.Contents.KeepIdentity && b.position.identity == nil && !b.Contents.Warm
	if hasChanged || needsIdentity {
		if err := b.shutDown(ctx); err != nil {
			return image.Image{}, err
		}
	}
	b.endMachine(ctx, false)
	if labels, given := spec.Labels.In(b.VM.Settings); given { // the caller's win over the Dockerfile's
		var change spec.Change
		spec.Labels.Set(&change, labels)
		var err error
		if settings, err = change.Apply(settings); err != nil {
			return image.Image{}, err
		}
	}
	config := settings.ImageConfig()
	if b.Contents.Warm {
		var err error
		if config.Warm, err = b.saveRAM(ctx, settings); err != nil {
			return image.Image{}, err
		}
		b.endMachine(ctx, false)
	}
	// The times are those of the cached steps, so the same steps give the same id.
	config.Built = cmp.Or(b.position.finished, time.Now().UTC().Truncate(time.Second))
	config.History = finalHistory(b.history, b.position.layers)
	identity := cmp.Or(b.position.identity, &opencore.Identity{})
	b.Contents.Disclose(ctx, &config, settings.Secrets, *identity)
	if err := context.Cause(ctx); err != nil {
		return image.Image{}, err
	}
	return b.store.Images.Put(ctx, b.Ref, b.position.layers, image.PutOptions{Config: &config, BootReads: b.position.bootReads})
}

// shutDown is a step of its own, so that the image does not boot as after a power cut.
func (b *builder) shutDown(ctx context.Context) error {
	b.output.linef("Shutting down")
	_, err := b.advance(ctx, step{text: "shut down", inputs: []string{"shut down"}, run: func(vm *machine) (image.CachedStep, error) {
		ctx := vm.expected(ctx)
		name := vm.Started.Name
		if err := power.Stop(ctx, b.store, name, power.StopOptions{Timeout: shutdownTimeout}); err != nil {
			return image.CachedStep{}, err
		}
		// Stop has warned if it cut the power. The last step's layer is then the newest whose writes had ended.
		if exit := b.store.Run(name).LastExit; exit == nil || exit.Reason != supervisor.Shutdown {
			return image.CachedStep{Layers: b.position.layers, BootReads: b.store.BootReads(name)}, nil
		}
		system, err := disk.TakeSettled(ctx, b.store, b.work, name, nil)
		if err != nil {
			return image.CachedStep{}, err
		}
		result, err := b.addLayer(ctx, system)
		result.BootReads = b.store.BootReads(name)
		return result, err
	}})
	return err
}

// saveRAM boots the finished disk in a VM that runs no step, and so sees no secret, and suspends that.
func (b *builder) saveRAM(ctx context.Context, settings spec.Spec) (*image.Warm, error) {
	b.output.linef("Saving the RAM of a fresh boot")
	spec.Mounts.Set(&b.VM.Settings, nil) // nothing of the host's may get into the RAM
	inputs := []string{"warm", string(settings.Accel), string(b.Start.Accel)}
	for _, setting := range spec.Settings() {
		if about := setting.Describe(); about.SavedRAM && !about.Secret {
			inputs = append(inputs, quoteAll(setting.Format(settings)))
		}
	}
	result, err := b.advance(ctx, step{text: "boot, and save the RAM", inputs: inputs, run: func(vm *machine) (image.CachedStep, error) {
		ctx := vm.expected(ctx)
		name := vm.Started.Name
		if err := disk.Settle(ctx, b.store, name, vm.Client); err != nil {
			return image.CachedStep{}, err
		}
		_ = vm.Client.Close() // or every VM from the image would have a dead login
		if err := power.Suspend(ctx, b.store, name); err != nil {
			return image.CachedStep{}, err
		}
		system, warm, err := disk.TakeRAM(ctx, b.store, b.work, name)
		if err != nil {
			return image.CachedStep{}, err
		}
		result, err := b.addLayer(ctx, system)
		result.Warm = warm
		return result, err
	}})
	if err != nil {
		return nil, fmt.Errorf("cannot save the RAM: %w", err)
	}
	return result.Warm, nil
}

// finalHistory takes from each step a layer that has since been merged into a later step's.
func finalHistory(steps []image.Step, layers layer.Stack) []image.Step {
	for i, step := range steps {
		if step.Layer != "" && !slices.Contains(layers, layer.ImageName(step.Layer)) {
			steps[i] = image.Step{At: step.At, By: step.By}
		}
	}
	return steps
}

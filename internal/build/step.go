package build

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
)

// action is the work of one step in the guest.
type action interface {
	// inputs returns all that the result depends on, beyond the steps before. It comes before perform.
	inputs(context.Context) ([]string, error)
	perform(context.Context, *machine) error
}

func userInput(asRoot bool) string { return "root=" + strconv.FormatBool(asRoot) }

// quoteAll returns a text that no other list has.
func quoteAll(texts []string) string { return fmt.Sprintf("%q", texts) }

// position is how far a build has come.
type position struct {
	outcome   digest.Digest // stands for the base, and every step so far with its result
	layers    layer.Stack
	identity  *opencore.Identity // of the Mac that last ran this disk; nil if that is not known
	finished  time.Time          // of the last step; zero before the first
	bootReads layer.Reads        // of the last Mac that was shut down
}

// startAt returns the position after FROM. CPUs, memory and the network do not count towards it.
func startAt(base image.Image, settings spec.Spec) position {
	start := position{layers: base.Layers}
	inputs := []string{"FROM", string(base.Layers.Top()), settings.Secrets.User, settings.Resources.Model}
	if base.Config != nil && base.Config.Identity != nil && base.Config.Identity.Model == settings.Resources.Model {
		start.identity = base.Config.Identity
		inputs = append(inputs, start.identity.Serial)
	}
	start.outcome = digest.FromString(quoteAll(inputs))
	return start
}

// key returns the cache key of a step that follows this position.
func (p position) key(inputs ...string) digest.Digest {
	return digest.FromString(p.outcome.String() + quoteAll(inputs))
}

// step is one result that the cache can hold.
type step struct {
	text   string // for the history
	inputs []string
	// run makes the result in the VM, and returns at least its layers.
	run func(*machine) (image.CachedStep, error)
}

// findCached looks for a step's result, unless the VM has run an earlier step and so must run the rest.
func (b *builder) findCached(key digest.Digest) (image.CachedStep, bool, error) {
	if b.NoCache || b.vm != nil && b.vm.hasRunStep {
		return image.CachedStep{}, false, nil
	}
	return b.store.Images.FindStep(b.work, key)
}

// advance takes a step from the cache, or runs it and caches it.
func (b *builder) advance(ctx context.Context, next step) (image.CachedStep, error) {
	key := b.position.key(next.inputs...)
	result, cached, err := b.findCached(key)
	if err != nil {
		return result, err
	}
	how := "cached"
	if cached {
		b.endMachine(ctx, false) // one that only read a login's variables is now behind
	} else {
		vm, err := b.machine(ctx)
		if err != nil {
			return result, err
		}
		began := time.Now()
		vm.hasRunStep = true
		if result, err = next.run(vm); err != nil {
			return result, err
		}
		result.Identity = &vm.identity
		if result, err = b.cache(ctx, key, result); err != nil {
			return result, err
		}
		how = "done in " + since(began).String()
	}
	entry := image.Step{At: result.Finished, By: next.text}
	if top := result.Layers.Top(); top != b.position.layers.Top() {
		entry = b.store.Images.StepFor(top, entry)
		how += fmt.Sprintf(", layer %s (%s)", image.ShortDigest(entry.Layer), size.Format(entry.Size))
	}
	b.output.resultf("%s", how)
	b.history = append(b.history, entry)
	b.position.outcome = result.Outcome(key)
	b.position.layers = result.Layers
	b.position.identity = result.Identity
	b.position.finished = result.Finished
	if result.BootReads != nil {
		b.position.bootReads = result.BootReads
	}
	return result, nil
}

func (b *builder) cache(ctx context.Context, key digest.Digest, result image.CachedStep) (image.CachedStep, error) {
	result.After = b.position.outcome
	result.Finished = time.Now().UTC().Truncate(time.Second)
	return result, b.store.Images.PutStep(ctx, key, result)
}

// runAction is advance for an action, whose layer is taken once the guest's writes have ended.
func (b *builder) runAction(ctx context.Context, text string, a action) error {
	inputs, err := a.inputs(ctx)
	if err != nil {
		return err
	}
	_, err = b.advance(ctx, step{text: text, inputs: inputs, run: func(vm *machine) (image.CachedStep, error) {
		ctx := vm.expected(ctx)
		if err := a.perform(ctx, vm); err != nil {
			return image.CachedStep{}, err
		}
		system, err := disk.TakeSettled(ctx, b.store, b.work, vm.Started.Name, vm.Client)
		if err != nil {
			return image.CachedStep{}, fmt.Errorf("cannot take the step's layer: %w", err)
		}
		return b.addLayer(ctx, system)
	}})
	return err
}

// growDisk is a step before the first instruction, if the disk is to be larger than its image.
func (b *builder) growDisk(ctx context.Context, storage int64) error {
	if storage <= b.base.VirtualSize {
		return nil
	}
	b.output.linef("Growing the disk to %s", size.Format(storage))
	return b.runAction(ctx, "grow the disk to "+size.Format(storage), growVolume{storage})
}

// growVolume is the action that makes the system volume fill its disk.
type growVolume struct{ storage int64 }

func (a growVolume) inputs(context.Context) ([]string, error) {
	return []string{"grow", strconv.FormatInt(a.storage, 10)}, nil
}

func (growVolume) perform(ctx context.Context, vm *machine) error {
	return access.GrowThrough(ctx, vm.Started.Name, vm.Client)
}

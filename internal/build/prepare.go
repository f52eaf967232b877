package build

import (
	"context"
	"maps"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// spareLayers are those that the build's VM has beyond its image's and one for each instruction:
// its top, and those for growing the disk and for shutting down.
const spareLayers = 3

// prepare finds the base image, and checks all that can be checked without a guest. It returns the scope after FROM.
func (b *builder) prepare(ctx context.Context) (*scope, error) {
	files, err := newSource(b.Context, b.File)
	if err != nil {
		return nil, err
	}
	if _, err := b.settle(spec.Default()); err != nil { // say so before a long pull
		return nil, err
	}
	globals := newScope(b.recipe, b.Request)
	for _, in := range b.recipe.globals {
		if _, err := in.evaluate(globals); err != nil {
			return nil, b.recipe.errorAt(in.line, err)
		}
	}
	base, err := b.resolveBase(ctx, globals)
	if err != nil {
		return nil, b.recipe.errorAt(b.recipe.from.line, err)
	}
	if base, err = b.settle(base); err != nil {
		return nil, err
	}
	if base.Resources.Storage != 0 {
		system := store.Disk{Size: b.base.VirtualSize}
		if err := system.Grow(base.Resources.Storage); err != nil {
			return nil, err
		}
	}
	trial := globals.afterFrom(base, files)
	if err := rehearse(ctx, b.recipe, trial, layer.MaxDepth-spareLayers-len(b.base.Layers)); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		if !globals.declared[name] && !trial.declared[name] && !isProxyVariable(name) {
			event.Warnf(ctx, "%s %s is not used, since %s has no ARG %s", ArgField, name, b.recipe.name, name)
		}
	}
	b.position = startAt(b.base, base)
	if b.base.Config != nil {
		b.history = slices.Clone(b.base.Config.History)
	}
	return globals.afterFrom(base, files), nil
}

// settle returns the defaults with the request's settings, if a build's VM can have those.
func (b *builder) settle(defaults spec.Spec) (spec.Spec, error) {
	settled, err := b.VM.Settings.Apply(defaults)
	if err != nil {
		return spec.Spec{}, err
	}
	if err := b.Start.Check(settled.Net.Mode, settled.HasLoader()); err != nil {
		return spec.Spec{}, err
	}
	if !b.Contents.Warm {
		return settled, nil
	}
	return settled, disk.CheckWarm(store.Record{Name: b.VM.Name, Config: settled.Config})
}

// resolveBase finds or pulls the image of FROM, and returns its defaults. A Dockerfile cannot name a file on the host.
func (b *builder) resolveBase(ctx context.Context, globals *scope) (spec.Spec, error) {
	from, _ := b.recipe.from.operation.(from)
	name, err := globals.expand(from.image)
	if err != nil {
		return spec.Spec{}, err
	}
	if name == "" {
		return spec.Spec{}, fault.Invalid.Errorf("%.80s names no image; give its variable a value with %s", from.image, ArgField)
	}
	options := image.ResolveOptions{Policy: b.VM.Pull, Pull: image.PullOptions{Progress: event.Reporter(ctx)}}
	if b.base, err = b.store.Images.Resolve(ctx, b.work, name, options); err != nil {
		return spec.Spec{}, err
	}
	loader, _ := spec.OpenCore.In(b.VM.Settings)
	defaults, err := spec.FromImage(b.base.Config, loader != spec.None)
	if err != nil {
		return spec.Spec{}, fault.Invalid.Errorf("the config of the image %s cannot be used: %v", b.base.Name, err)
	}
	return defaults, nil
}

// rehearse evaluates every instruction and performs none, so that a mistake in the last line is found before the boot.
// It allows at most maxActions that need the guest.
func rehearse(ctx context.Context, r *recipe, trial *scope, maxActions int) error {
	trial.login = func(asRoot bool) (map[string]string, error) {
		user := trial.spec.Secrets.User
		if asRoot {
			user = "root"
		}
		return map[string]string{"HOME": "/Users/" + user, "LOGNAME": user, "PATH": "/usr/bin", "SHELL": "/bin/zsh", "USER": user}, nil
	}
	actions := 0
	for _, in := range r.instructions {
		trial.unset = func(name string) {
			event.Warnf(ctx, "%s: $%s is empty, since no ARG or ENV has set it; to leave it for the guest, quote it with '", r.place(in.line), name)
		}
		action, err := in.evaluate(trial)
		if err != nil {
			return r.errorAt(in.line, err)
		}
		if action != nil {
			actions++
		}
		if action != nil && actions > maxActions {
			return r.errorAt(in.line, fault.Invalid.Errorf("a build on this image has room for %d of RUN, COPY and WORKDIR; join some, or build in two parts", max(0, maxActions)))
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

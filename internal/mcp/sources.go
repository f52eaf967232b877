package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// source is one thing that the agent may make a VM from. The agent knows each as an image.
type source struct {
	provision.Source
	vmid string // of a Warm VM, as it was when the server started
}

func (s source) resumes() bool { return s.Resume || s.Warm != "" }

type sources []source

// findSources checks what the operator has listed, so that a mistake shows at the start and not to the agent.
func findSources(ctx context.Context, e *engine.Engine, config Config) (sources, error) {
	var found sources
	for i, name := range slices.Concat(config.Images, config.WarmImages) {
		ref, err := image.ParseReference(name)
		if err != nil {
			return nil, fmt.Errorf("an agent's image is given by its name, never as a file or a URL: %w", err)
		}
		if err := e.CheckImageName(ref); err != nil {
			return nil, err
		}
		found = append(found, source{Source: provision.Source{Image: ref.String(), Resume: i >= len(config.Images)}})
	}
	for _, name := range config.WarmVMs {
		vm, err := e.Inspect(ctx, strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if vm.State != spec.Suspended {
			return nil, fault.Conflict.Errorf("vm %q is not suspended; a warm clone needs %s first", vm.Name, vocab.Suspend.On(vm.Name))
		}
		if !config.Template.Settings.Has(spec.Allow) { // the operator's list replaces the source's
			warnOfAllowRules(ctx, vm)
		}
		found = append(found, source{Source: provision.Source{Warm: vm.Name}, vmid: vm.VMID})
	}
	// A warm source has settings of its own, so whether the operator's fit them shows only when a VM is made.
	if len(config.Images) > 0 {
		if _, err := config.Template.Request(provision.Source{}, "").Settings.Apply(spec.Default()); err != nil {
			return nil, err
		}
	}
	return found.distinct()
}

// distinct drops what is listed twice, and refuses one name for two things.
func (all sources) distinct() (sources, error) {
	var kept sources
	for _, s := range all {
		i := slices.Index(kept.names(), s.String())
		switch {
		case i < 0:
			kept = append(kept, s)
		case kept[i] != s:
			return nil, fault.Invalid.Errorf("%s is listed both to be booted and to be resumed; keep one", s)
		}
	}
	return kept, nil
}

func (all sources) names() []string {
	names := []string{}
	for _, s := range all {
		names = append(names, s.String())
	}
	return names
}

// choose returns the source that the agent has named. The agent's text goes no further than this.
func (all sources) choose(name string) (source, error) {
	name = strings.TrimSpace(name)
	names := all.names()
	if name == "" && len(all) == 1 {
		return all[0], nil
	}
	if name == "" {
		return source{}, fault.Invalid.Errorf("give `image`, one of: %s", strings.Join(names, ", "))
	}
	i := slices.Index(names, name)
	if ref, err := image.ParseReference(name); i < 0 && err == nil {
		i = slices.Index(names, ref.String())
	}
	if i < 0 {
		return source{}, fault.NotFound.Errorf("the image %.100q is not on offer; `image` is one of: %s", name, strings.Join(names, ", "))
	}
	return all[i], nil
}

// request describes a new VM, and its first start.
func (all sources) request(from source, template provision.Template, name string) (provision.Request, spec.Start) {
	if !from.resumes() {
		return template.Request(from.Source, name), spec.Start{}
	}
	// On a server that has both kinds, the hardware is meant for the images that boot.
	if slices.ContainsFunc(all, func(s source) bool { return !s.resumes() }) {
		template.Settings = template.Settings.ForWarmClone()
	}
	return template.Request(from.Source, name), template.Start()
}

package provision

import (
	"slices"
	"time"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/vm/spec"
)

// Source is what the VM of a CI job or an agent is made from: an Image or a Warm VM.
type Source struct {
	Image  string
	Resume bool   // the image's RAM, which the operator trusts
	Warm   string // a suspended VM, of which it is a warm clone
}

func (s Source) String() string { return s.Image + s.Warm }

// Template is what the operator says about every such VM.
type Template struct {
	Settings    spec.Change
	WaitTimeout time.Duration // for the guest's login
	Lazy        bool          // see Request
}

// Request describes one VM.
func (t Template) Request(source Source, name string) Request {
	if source.Warm == "" {
		settings := confine(t.Settings, egress.Policy{Mode: egress.Open})
		return Request{Name: name, Image: source.Image, Lazy: t.Lazy, Warm: source.Resume, Settings: settings}
	}
	origin := &Origin{VM: source.Warm, Warm: true}
	origin.Confine = func(settings spec.Change, inherited egress.Policy) (spec.Change, error) {
		return confine(settings, inherited), nil
	}
	return Request{Name: name, Clone: origin, Settings: t.Settings}
}

// Start waits for a login, and fails for a warm clone that would keep its source's clock and entropy.
func (t Template) Start() spec.Start {
	return spec.Start{Wait: true, WaitTimeout: t.WaitTimeout, MustRefresh: true}
}

// confine sets egress to public if the VM would inherit open and the operator has not chosen.
// An inherited mode that is narrower stays, and so do the inherited deny rules.
func confine(settings spec.Change, inherited egress.Policy) spec.Change {
	allow, _ := spec.Allow.In(settings)
	closedByRules := len(allow) > 0 // as on any open VM, they make it none
	if inherited.Mode == egress.Open && !settings.Has(spec.Egress) && !closedByRules {
		spec.Egress.Set(&settings, egress.Public)
	}
	// A given list would replace the inherited one, and so allow what the source denies.
	if deny, _ := spec.Deny.In(settings); len(deny) > 0 {
		spec.Deny.Set(&settings, slices.Concat(inherited.Deny, deny))
	}
	return settings
}

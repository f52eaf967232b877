package provision

import (
	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Request describes a new VM, made from an image or as a clone.
type Request struct {
	Name  string // generated if empty
	Image string // may be empty if there are an installer and a size
	Clone *Origin
	// Settings change the defaults, or for a clone what it inherits.
	Settings spec.Change
	// Defaults stand in for settings that are left out, unless the VM is a clone. They win over an image's, but not over its RAM.
	Defaults spec.Change
	Keeper   string // see store.Record
	// KeepOnFailure makes a temporary VM an ordinary one if its boot or its job fails.
	KeepOnFailure bool

	// Resolved stands in for what Image names. The caller keeps its layers.
	Resolved *image.Image

	Pull image.PullPolicy
	Lazy bool // do not wait for the image's download
	Warm bool // resume the image's RAM; a clone has Origin.Warm

	// Explicit are those Settings that the caller gave, as against defaults. The engine sets it.
	Explicit spec.Change

	// ImageMayBeFile lets Image be a path on the host.
	ImageMayBeFile bool
}

// Origin is what a clone is made from.
type Origin struct {
	VM   string
	Tag  string // a snapshot, rather than the disks as they are
	Warm bool   // the suspended VM's RAM too, and so its identity
	// KeepIdentity keeps the serial number, UUID and MAC. macOS opens Setup Assistant again on new ones.
	KeepIdentity bool
	// Confine, if set, rewrites the request's settings in the light of the source's policy.
	// It is called again after a wait for a place, since that policy may have been narrowed meanwhile.
	Confine func(settings spec.Change, inherited egress.Policy) (spec.Change, error)
}

// draft is a VM that is not stored yet.
type draft struct {
	store.Record
	request     Request
	spec        spec.Spec
	hasIdentity bool         // it keeps that of its source or its image
	history     []image.Step // of its image
	mustStart   bool         // it is to be kept only if it starts
	source      store.Record // of a clone, as it was when the clone was planned
	// resolvedNames are what a warm clone's guest has looked up in its source, and may have cached.
	resolvedNames []byte
}

package spec

import (
	"cmp"

	"cocoon-macos/internal/image"
)

// ImageConfig returns what an image of this VM says about the VMs that are made from it. It has no secret.
func (s Spec) ImageConfig() image.Config {
	return image.Config{
		Labels: s.Labels,
		Defaults: image.Defaults{
			CPUs:        s.Hardware.CPUs,
			MemoryMiB:   s.Hardware.MemoryMiB,
			SSD:         s.Hardware.SSD,
			Suspendable: s.Hardware.Suspendable,
			Resolution:  s.Hardware.Resolution,
			Model:       s.Resources.Model,
			BootArgs:    s.BootArgs,
			User:        s.Secrets.User,
			Env:         s.DefaultEnv,
			Workdir:     s.DefaultWorkdir,
		},
	}
}

// FromImage returns the spec of a new VM for which nothing was given but its image's config, which may be nil.
// The config is untrusted, so its values are read and checked like a user's.
func FromImage(config *image.Config, hasLoader bool) (Spec, error) {
	if config == nil {
		return Default(), nil
	}
	defaults := config.Defaults
	var change Change
	CPUs.Set(&change, cmp.Or(defaults.CPUs, CPUs.Default))
	Memory.Set(&change, cmp.Or(defaults.MemoryMiB, Memory.Default))
	SSD.Set(&change, defaults.SSD)
	Suspendable.Set(&change, defaults.Suspendable)
	SSHUser.Set(&change, cmp.Or(defaults.User, SSHUser.Default))
	SSHPassword.Set(&change, cmp.Or(config.Password, SSHPassword.Default))
	DefaultWorkdir.Set(&change, defaults.Workdir)
	if hasLoader { // these are OpenCore's
		Resolution.Set(&change, defaults.Resolution)
		BootArgs.Set(&change, defaults.BootArgs)
	}
	if err := Model.Parse(&change, defaults.Model); err != nil {
		return Spec{}, err
	}
	if err := Labels.Parse(&change, joinPairs(config.Labels)...); err != nil {
		return Spec{}, err
	}
	if err := DefaultEnv.Parse(&change, joinPairs(defaults.Env)...); err != nil {
		return Spec{}, err
	}
	return change.Apply(Default())
}

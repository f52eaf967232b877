package spec

import (
	"cmp"
	"regexp"
	"sync"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
)

// plainUser matches the login names that an image may bring. The name goes into an ssh command line
// and into ssh_config, where another could run a program on the host or expand one of its variables.
var plainUser = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9_.@-]*$`) })

// ImageConfig returns what an image of this VM says about the VMs that are made from it. It has no secret.
func (s Spec) ImageConfig() image.Config {
	user := s.Secrets.User
	if !plainUser().MatchString(user) { // FromImage would refuse the whole image
		user = ""
	}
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
			User:        user,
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
	if defaults.User != "" && !plainUser().MatchString(defaults.User) {
		return Spec{}, fault.Invalid.Errorf("its user %.80q is not a plain login name", defaults.User)
	}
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

package vm

import (
	"cmp"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/guest"
)

// Defaults are what the environment gives for choices that a user leaves out.
type Defaults struct {
	Accel       Accel
	OpenCore    string
	SMCKey      string
	Login       guest.Login
	VNCPassword string
}

// EnvironmentDefaults reads this process's environment.
func EnvironmentDefaults() Defaults {
	return Defaults{
		Accel: Accel(env.Accel.Get()), OpenCore: env.OpenCore.Get(), SMCKey: env.SMCKey.Get(),
		Login: guest.Login{User: env.SSHUser.Get(), Password: env.SSHPassword.Get()}, VNCPassword: env.VNCPassword.Get(),
	}
}

// Fill completes the settings of a VM that is made from an image. A clone's defaults are its source's settings.
func (d Defaults) Fill(s *Settings) {
	s.Accel, s.SMCKey, s.Files.OpenCore = cmp.Or(s.Accel, d.Accel), cmp.Or(s.SMCKey, d.SMCKey), cmp.Or(s.Files.OpenCore, d.OpenCore)
	s.Login = s.Login.Or(d.Login)
}

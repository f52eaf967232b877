package spec

import (
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vocab"
)

// Change gives new values to some settings, and leaves the others alone. The zero Change gives none.
type Change struct {
	given  []Setting
	values Spec // only those of the given settings count
}

// Given returns the settings that the change has a value for.
func (c Change) Given() []Setting { return slices.Clone(c.given) }

// Has reports whether the change has a value for the setting.
func (c Change) Has(setting Setting) bool { return slices.Contains(c.given, setting) }

// add marks a setting as given. A copy of the change, made earlier, stays as it is.
func (c *Change) add(setting Setting) {
	if !c.Has(setting) {
		c.given = append(slices.Clip(c.given), setting)
	}
}

// ForWarmClone returns the change without the settings that saved RAM depends on.
func (c Change) ForWarmClone() Change {
	c.given = slices.DeleteFunc(c.Given(), func(setting Setting) bool { return setting.Describe().SavedRAM })
	return c
}

// IsZero reports whether the change gives no setting.
func (c Change) IsZero() bool { return len(c.given) == 0 }

// Or returns the change with the settings that it lacks taken from defaults.
func (c Change) Or(defaults Change) Change {
	for _, setting := range defaults.given {
		if !c.Has(setting) {
			setting.copy(&c.values, &defaults.values)
			c.add(setting)
		}
	}
	return c
}

// FromEnvironment returns the defaults that this process's environment gives to new VMs.
func FromEnvironment() (Change, error) {
	var change Change
	for _, setting := range all {
		variable := setting.Describe().Env
		if variable == "" || variable.Get() == "" {
			continue
		}
		if err := setting.Parse(&change, variable.Get()); err != nil {
			return Change{}, fault.Invalid.Errorf("%s: %w", variable, err)
		}
	}
	return change, nil
}

// SetNetwork puts every setting of a network in a change.
func SetNetwork(change *Change, config network.Config) {
	change.values.Net = config
	for _, setting := range networkSettings() {
		change.add(setting)
	}
}

// networkSettings name one network together.
func networkSettings() []Setting {
	return []Setting{Net, Tap, Bridge, CNINetwork, CNIConfDir, CNIBinDir}
}

// HostPath returns the first path on the host that the change gives to a setting, or "" if it gives none.
func (c Change) HostPath(setting Setting) string {
	about := setting.Describe()
	if !about.HostFile || !c.Has(setting) {
		return ""
	}
	for _, value := range setting.Format(c.values) {
		if about.NoFile == nil || !about.NoFile(value) {
			return value
		}
	}
	return ""
}

// Alters returns the given settings that would make a VM other than s says it is.
func (c Change) Alters(s Spec) []Setting {
	changed := c.applyUnchecked(s)
	return slices.DeleteFunc(c.Given(), func(setting Setting) bool {
		// A file is copied in anew, whatever its path.
		return c.HostPath(setting) == "" && setting.equal(&s, &changed)
	})
}

// Apply returns s with the change made, or says why there can be no such VM.
func (c Change) Apply(s Spec) (Spec, error) {
	s = c.applyUnchecked(s)
	if err := s.Check(); err != nil {
		return Spec{}, err
	}
	if err := c.checkAllowIsOnline(s); err != nil {
		return Spec{}, err
	}
	return s, nil
}

func (c Change) applyUnchecked(s Spec) Spec {
	if slices.ContainsFunc(networkSettings(), c.Has) { // any of them replaces the whole of a clone's inherited network
		s.Net = network.Config{Mode: Net.Default}
	}
	if mode, given := Net.In(c); given && mode != network.User { // a clone drops what only user mode has
		SSHPort.reset(&s)
		Publish.reset(&s)
		Offline.reset(&s)
	}
	for _, setting := range c.given {
		setting.apply(&s, &c.values)
	}
	s.Egress = c.impliedEgress(s.Egress)
	s.Hardware.SMC = s.Secrets.SMCKey != ""
	return s
}

// CheckChangeable refuses a change to a setting that is fixed once a VM is made.
func (c Change) CheckChangeable() error {
	for _, setting := range c.given {
		if about := setting.Describe(); about.When == Never {
			return vocab.About(about.Name, fault.Invalid.Errorf("%s is fixed when a VM is made; give it to a clone", about.Name))
		}
	}
	return nil
}

// Package engine is every verb as the fronts see it. It fills in the defaults, decides what may
// name a file on the host, and passes the call on to the package that does the work.
//
// A call's progress, notices and warnings are events of its context (package event).
package engine

import (
	"cmp"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// Config says which state directory an Engine acts on, and for whom.
type Config struct {
	StateDir   string // the default one if empty
	Executable string // the cocoon-macos binary, which supervises VMs; this program if empty
	Defaults   Defaults
	// HostFiles lets a request name files on the host. It is for a caller who could read them anyway.
	HostFiles bool
}

// Defaults stand in for choices that a request leaves out.
type Defaults struct {
	// Settings are for a VM that is made from an image. A clone's defaults are its source's settings.
	// The accelerator also counts for every start, and the login for every verb that logs in.
	Settings    spec.Change
	VNCPassword string
}

// EnvironmentDefaults reads this process's environment.
func EnvironmentDefaults() (Defaults, error) {
	settings, err := spec.FromEnvironment()
	return Defaults{Settings: settings, VNCPassword: env.VNCPassword.Get()}, err
}

// Engine acts on one state directory. It keeps no state of its own, so any number
// of them, in any number of goroutines, can share the directory.
type Engine struct {
	store     *store.Store
	defaults  Defaults
	hostFiles bool
	shares    *mount.Shares // nil unless mounts must name shares
}

// Open returns an Engine. It makes nothing.
func Open(config Config) (*Engine, error) {
	path := config.StateDir
	if path == "" {
		var err error
		if path, err = state.DefaultPath(); err != nil {
			return nil, err
		}
	}
	s, err := store.Open(path)
	if err != nil {
		return nil, err
	}
	s.Executable = cmp.Or(config.Executable, s.Executable)
	s.Downloads.Executable = s.Executable
	s.DefaultPassword, _ = spec.SSHPassword.In(config.Defaults.Settings)
	return &Engine{store: s, defaults: config.Defaults, hostFiles: config.HostFiles}, nil
}

// WithoutHostFiles returns the same Engine for callers on other machines.
func (e *Engine) WithoutHostFiles() *Engine {
	remote := *e
	remote.hostFiles = false
	return &remote
}

// checkHostFiles refuses settings that name a file on the host, unless the caller may.
func (e *Engine) checkHostFiles(change spec.Change) error {
	if e.hostFiles {
		return nil
	}
	for _, setting := range change.Given() {
		if change.HostPath(setting) != "" {
			return fault.Invalid.Errorf("%s cannot be a path, since no request can name a file on the host; use the CLI for that", setting.Describe().Name)
		}
	}
	return nil
}

// login gives the default user to a login that names none. What is still empty is the VM's own.
// The default password is the store's, since it must not hide the VM's own.
func (d Defaults) login(given guest.Login) guest.Login {
	user, _ := spec.SSHUser.In(d.Settings)
	return given.Or(guest.Login{User: user})
}

func (d Defaults) vnc(given *spec.VNC) *spec.VNC {
	if given == nil {
		return nil
	}
	vnc := *given
	vnc.Password = cmp.Or(vnc.Password, d.VNCPassword)
	return &vnc
}

func (d Defaults) start(given spec.Start) spec.Start {
	accel, _ := spec.Accelerator.In(d.Settings)
	given.Accel = cmp.Or(given.Accel, accel)
	given.VNC = d.vnc(given.VNC)
	return given
}

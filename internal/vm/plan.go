package vm

import (
	"cmp"
	"context"
	"errors"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// draft is a VM that is not stored yet.
type draft struct {
	Record
	secrets   secrets
	hasLoader bool
	toStart   bool   // it is to be kept only if it starts
	source    Record // of a clone, as it was when the clone was planned
}

// plan checks all that can be checked without making anything.
func (m *Manager) plan(ctx context.Context, o CreateOptions, start StartOptions) (*draft, error) {
	s := o.Settings
	d := &draft{
		Record: Record{
			Hardware: Hardware{CPUs: DefaultCPUs, MemoryMiB: DefaultMemoryMiB},
			Accel:    Auto, Net: network.Config{Mode: network.User},
			Disks: Disks{{Name: "nvram", Port: nvramPort}, {Name: "system", Port: qemu.SystemPort}},
		},
		secrets: secrets{User: defaultUser, Password: defaultPassword}, hasLoader: true,
	}
	if o.Clone != nil {
		if err := m.inherit(d, *o.Clone, s); err != nil {
			return nil, err
		}
	} else if o.Image == "" && (s.Files.Installer == "" || s.Files.Installer == None || s.Storage == nil) {
		return nil, fault.Invalid.Errorf("name an image, or give --installer and --storage to begin with an empty disk")
	}
	d.Name, d.VMID, d.Keeper = cmp.Or(o.Name, "mac-"+state.RandomID()[:8]), state.RandomID(), o.Keeper
	if s.Files.OpenCore != "" {
		d.hasLoader = s.Files.OpenCore != None
	}
	err := cmp.Or(checkName("name", d.Name), d.apply(s), s.Files.check(), d.checkRest(s))
	if err == nil && o.Clone != nil && o.Clone.Warm {
		err = d.checkWarm(*o.Clone, s)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(start.check(d.Record, d.hasLoader), m.awaitName(ctx, d.Name), m.checkFree(d.Name)); err != nil {
		return nil, err
	}
	if d.Net, err = d.Net.Check(); err != nil {
		return nil, err
	}
	return d, checkPrograms(d.hasLoader)
}

// checkRest checks, as far as it can without an image or media, what apply leaves out.
func (d *draft) checkRest(s Settings) error {
	if s.Storage != nil {
		trial := d.Disks[systemIndex]
		if err := trial.grow(*s.Storage); err != nil {
			return err
		}
	}
	if s.Files.Installer != "" && s.Files.Installer != None && d.Installer == nil {
		if _, err := d.freePort(); err != nil {
			return err
		}
	}
	if s.Model != "" {
		return opencore.CheckModel(s.Model)
	}
	return nil
}

func checkPrograms(hasLoader bool) error {
	programs := []process.Program{process.QEMU, process.QEMUImg}
	if hasLoader {
		programs = append(programs, process.MFormat, process.MCopy)
	}
	for _, program := range programs {
		if _, err := program.Find(); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) checkFree(name string) error {
	if err := m.checkNotUpstream(name); err != nil {
		return err
	}
	if _, err := m.read(name); !errors.Is(err, errMissing) {
		return fault.Conflict.Errorf("vm %q already exists; rm it first or pick another --name", name)
	}
	return nil
}

func (m *Manager) checkNotUpstream(name string) error {
	if _, err := os.Lstat(m.Dir.UpstreamVM(name)); err == nil {
		return fault.Conflict.Errorf("vm %q belongs to cocoonstack/cocoon-macos, in %s; use that tool on it, or pick another --name", name, m.Dir.UpstreamVM(name))
	}
	return nil
}

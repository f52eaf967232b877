package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// CreateOptions describe a new VM, made from an image or as a clone.
type CreateOptions struct {
	Name     string // generated if empty
	Image    string
	Resolve  image.ResolveOptions // how to find Image; its progress also gets the loader's and the media's
	Clone    *Origin              // instead of Image
	Settings Settings
	Keeper   string // see Record.Keeper
}

// draft is a VM that is not stored yet.
type draft struct {
	Record
	secrets   secrets
	hasLoader bool
	source    Record // of a clone, as it was when the clone was planned
}

// Create makes a VM and does not boot it. A display belongs to one start, so vnc is only checked.
func (m *Manager) Create(ctx context.Context, o CreateOptions, vnc *VNC) (Info, error) {
	d, err := m.plan(o, StartOptions{VNC: vnc})
	if err != nil {
		return Info{}, err
	}
	h, err := m.create(ctx, d, o, nil)
	if err != nil {
		return Info{}, err
	}
	defer h.release()
	warnUnsavedVNC(vnc)
	return m.describe(h.Record), nil
}

// create returns the new VM, held. If announce is set, it is called before the VM exists.
func (m *Manager) create(ctx context.Context, d *draft, o CreateOptions, announce func(*Record) error) (*held, error) {
	work, err := m.Layers.Begin()
	if err != nil {
		return nil, err
	}
	defer work.End()
	// This can take as long as a pull, so it holds no lock on the name.
	if err := m.gather(ctx, work, d, o); err != nil {
		return nil, err
	}
	h, err := m.lock(ctx, d.Name)
	if err != nil {
		return nil, err
	}
	if err = m.checkFree(d.Name); err == nil && announce != nil {
		err = announce(&d.Record)
	}
	if err == nil {
		err = h.establish(ctx, work, d, o)
	}
	if err != nil {
		h.release()
		return nil, err
	}
	work.Done()
	h.warnIfDeep()
	return h, nil
}

// plan checks all that can be checked without making anything.
func (m *Manager) plan(o CreateOptions, start StartOptions) (*draft, error) {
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
	err := firstError(checkName("name", d.Name), d.apply(s), s.Files.check(), d.checkRest(s))
	if err == nil && o.Clone != nil && o.Clone.Warm {
		err = d.checkWarm(*o.Clone, s)
	}
	if err != nil {
		return nil, err
	}
	if err := firstError(start.check(d.Record, d.hasLoader), m.checkFree(d.Name)); err != nil {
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

// gather finds or makes, under work, every file that the draft needs.
func (m *Manager) gather(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) error {
	s := o.Settings
	if err := m.gatherLoader(ctx, work, d, o); err != nil {
		return err
	}
	if err := m.gatherDisks(ctx, work, d, o); err != nil {
		return err
	}
	if s.Files.OVMFCode != "" {
		code, err := copyFlash(ctx, work, s.Files.OVMFCode)
		if err != nil {
			return err
		}
		d.Hardware.Firmware = code.Layers.Top()
	}
	if s.Storage != nil {
		if err := d.Disks[systemIndex].grow(*s.Storage); err != nil {
			return err
		}
	}
	// Every disk is frozen so far, except an NVRAM fresh from its template.
	template := s.Files.OVMFVars
	var err error
	if o.Clone == nil && template == "" {
		if _, template, err = host.OVMF(); err != nil {
			return err
		}
	}
	for i := range d.Disks {
		if i == nvramIndex && template != "" {
			d.Disks[i], err = copyFlash(ctx, work, template)
		} else {
			err = d.Disks[i].addTop(work)
		}
		if err != nil {
			return err
		}
	}
	return m.attachInstaller(ctx, work, &d.Record, s.Files.Installer, o.Resolve.Pull.Progress)
}

func (m *Manager) gatherLoader(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) (err error) {
	files, hw := o.Settings.Files, &d.Hardware
	switch {
	case !d.hasLoader:
		hw.Loader = ""
		return nil
	case o.Clone != nil && files.OpenCore == "":
		return nil
	}
	if hw.Loader, err = m.Loaders.Resolve(ctx, work.Lease, files.OpenCore, o.Resolve.Pull.Progress); err != nil {
		return err
	}
	emulated, err := m.Loaders.EmulatesSMC(hw.Loader)
	if err == nil && !emulated && !hw.SMC {
		slog.Warn("this loader does not enable VirtualSMC and no --osk was given, so macOS will not boot")
	}
	return err
}

func (m *Manager) gatherDisks(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) error {
	switch {
	case o.Clone != nil:
		return m.share(ctx, work, d, *o.Clone)
	case o.Image == "":
		return nil
	}
	source, err := m.Images.Resolve(ctx, work, o.Image, o.Resolve)
	if err != nil {
		return err
	}
	d.Image, d.ImageDigest = cmp.Or(source.Name, o.Image), source.Layers.Top().Digest().String()
	d.Disks[systemIndex].Layers, d.Disks[systemIndex].Size = source.Layers, source.VirtualSize
	return nil
}

// establish gives the draft its identity and network, and writes its record last.
func (h *held) establish(ctx context.Context, work *layer.Work, d *draft, o CreateOptions) (err error) {
	if d.Saved == nil { // a warm clone's running system knows its identity already
		model := cmp.Or(o.Settings.Model, d.Hardware.Identity.Model, opencore.DefaultModel)
		var claim *state.Lock
		if d.Hardware.Identity, claim, err = h.m.newIdentity(model); err != nil {
			return err
		}
		defer claim.Unlock()
	}
	if err := work.Hold(d.VMID); err != nil { // keeps gc from the network
		return err
	}
	h.Record = d.Record
	defer func() {
		if err != nil {
			h.undoCreate(ctx)
		}
	}()
	if _, err := network.Attach(ctx, h.m.Dir, d.VMID, d.Net, d.Hardware.Identity.MAC()); err != nil {
		return err
	}
	if err := os.RemoveAll(string(h.folder)); err != nil { // what a killed create or rm left
		return err
	}
	if err := os.Mkdir(string(h.folder), 0o700); err != nil {
		return err
	}
	if err := firstError(state.Sync(h.m.Dir.Machines()), h.m.writeSecrets(d.Name, d.secrets), context.Cause(ctx)); err != nil {
		return err
	}
	d.Created = time.Now().UTC()
	return h.save(d.Record)
}

// newIdentity draws an identity that no VM has, and claims it until the record is written.
// There are so few serial numbers that a thousand VMs would most likely share one.
func (m *Manager) newIdentity(model string) (opencore.Identity, *state.Lock, error) {
	for {
		identity, err := opencore.NewIdentity(model)
		if err != nil {
			return identity, nil, err
		}
		claim, err := m.Dir.TryLock("serial-" + identity.Serial)
		if errors.Is(err, state.ErrBusy) {
			continue
		}
		if err != nil {
			return identity, nil, err
		}
		records, _ := m.Records() // a broken VM must not block new ones
		if !slices.ContainsFunc(records, func(r Record) bool { return r.Hardware.Identity.Serial == identity.Serial }) {
			return identity, claim, nil
		}
		claim.Unlock()
	}
}

func (h *held) undoCreate(ctx context.Context) {
	ctx, cancel := undoContext(ctx)
	defer cancel()
	if err := h.remove(ctx, true); err != nil {
		slog.Warn(fmt.Sprintf("could not remove vm %q again: %v", h.Name, err))
	}
}

package disk

import (
	"context"
	"slices"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// WithPasswordField is the option that puts the login's password in an image.
const WithPasswordField vocab.Field = "with_password"

// CommitOptions say what an image holds beyond the system disk and the VM's settings.
type CommitOptions struct {
	WithPassword bool
	KeepIdentity bool // VMs from the image get this one's serial number, UUID and MAC
	Warm         bool // the suspended VM's RAM too
	NoClobber    bool // fail with image.ErrNameTaken rather than take the name from another image
	// Steps go in the history in place of the commit itself. The last is credited with the new layer.
	Steps []image.Step
}

// Commit stores a VM's system disk as the image ref: its image's layers, one more with all that changed, and a config.
func Commit(ctx context.Context, s *store.Store, name, ref string, o CommitOptions) (committed image.Image, err error) {
	if err := image.CheckName(ref); err != nil {
		return image.Image{}, err
	}
	err = withFrozen(ctx, s, name, o.Warm, func(work *layer.Work, vm frozenVM) error {
		config := describe(ctx, s, vm, o)
		system := vm.frozen[store.SystemIndex]
		stack, err := work.Commit(ctx, system.Layers, system.Size)
		if err != nil {
			return err
		}
		if last := &config.History[len(config.History)-1]; stack.Top() != system.Layers.Image().Top() {
			*last = s.Images.StepFor(stack.Top(), *last)
		}
		if o.Warm {
			if config.Warm, err = packRAM(ctx, s, work, vm); err != nil {
				return err
			}
		}
		committed, err = s.Images.Put(ctx, ref, stack, image.PutOptions{Config: &config, BootReads: vm.bootReads, NoClobber: o.NoClobber})
		return err
	})
	return committed, err
}

// describe returns the config of an image of the VM, and warns of what that gives away.
func describe(ctx context.Context, s *store.Store, vm frozenVM, o CommitOptions) image.Config {
	config := s.Spec(vm.Record, vm.secrets).ImageConfig()
	config.Built = time.Now().UTC().Truncate(time.Second)
	if len(o.Steps) == 0 {
		o.Steps = []image.Step{{At: config.Built, By: "commit"}}
	}
	config.History = slices.Concat(vm.history, o.Steps)
	o.Disclose(ctx, &config, vm.secrets, vm.Hardware.Identity)
	return config
}

// Disclose adds the password and the identity to a config if they are asked for, and warns of what the image gives away.
func (o CommitOptions) Disclose(ctx context.Context, config *image.Config, secrets spec.Secrets, identity opencore.Identity) {
	switch {
	case o.WithPassword:
		config.Password = secrets.Password
		event.Warnf(ctx, "the image holds the password of %q in plain text, for anyone who can pull it", secrets.User)
	case secrets.Password != spec.SSHPassword.Default:
		event.Noticef(ctx, "the image holds no password, so its VMs need %s; %s would store it", spec.SSHPassword.Name, WithPasswordField)
	}
	if o.KeepIdentity {
		config.Identity = &identity
		event.Warnf(ctx, "every VM from the image has the serial number %s, whoever pulls it; sign none of them in to Apple", identity.Serial)
	}
	if o.Warm {
		event.Warnf(ctx, "anyone who can pull the image can read its RAM, with the login and the keys that the guest had in use, and resume it with this Mac's serial number")
	}
}

// Export pushes a VM's system disk to ref as one flat qcow2, and stores that as localName if given.
func Export(ctx context.Context, s *store.Store, name, ref, localName string, o image.PushOptions) (pushed image.Pushed, err error) {
	if err := image.CheckRemote(ref); err != nil {
		return image.Pushed{}, err
	}
	if localName != "" {
		if err := image.CheckName(localName); err != nil {
			return image.Pushed{}, err
		}
	}
	const withRAM = false
	err = withFrozen(ctx, s, name, withRAM, func(work *layer.Work, vm frozenVM) error {
		system := vm.frozen[store.SystemIndex]
		top, err := work.Overlay(system.Layers.Top(), system.Size) // the disk may have grown past its layers
		if err != nil {
			return err
		}
		pushed, err = s.Images.Export(ctx, work, system.Layers.With(top), ref, localName, o)
		return err
	})
	return pushed, err
}

// frozenVM is a VM as it was at one instant.
type frozenVM struct {
	store.Record
	frozen    store.Disks
	secrets   spec.Secrets
	history   []image.Step // of its image
	bootReads layer.Reads
}

// withFrozen calls use with the VM as it is now. The VM is free for other commands meanwhile.
func withFrozen(ctx context.Context, s *store.Store, name string, withRAM bool, use func(*layer.Work, frozenVM) error) error {
	if err := s.AwaitDownloads(ctx, name); err != nil {
		return err
	}
	vm, err := power.Acquire(ctx, s, name)
	if err != nil {
		return err
	}
	defer vm.Unlock()
	secrets, err := s.Secrets(name)
	if err != nil {
		return err
	}
	work, err := s.Layers.Begin()
	if err != nil {
		return err
	}
	defer work.End(ctx)
	if withRAM {
		if err := keepRAM(ctx, vm, work); err != nil {
			return err
		}
	} else if vm.Running() || vm.Saved != nil {
		event.Warnf(ctx, "vm %q is not shut down, so its disk is taken by a live snapshot; a stopped VM gives a cleaner image", name)
	}
	now := frozenVM{Record: vm.Record, frozen: vm.Disks, secrets: secrets, history: s.ImageHistory(name), bootReads: s.BootReads(name)}
	if !vm.Running() && vm.Disks.Depth() >= layer.MaxDepth { // no room for a new top, so the VM stays locked
		return use(work, now)
	}
	if now.frozen, err = Freeze(ctx, vm); err != nil {
		return err
	}
	if err := work.Keep(now.frozen[:store.FirstDataIndex].Files()...); err != nil {
		return err
	}
	vm.Unlock()
	return use(work, now)
}

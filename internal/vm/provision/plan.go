package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// plan checks all that can be checked without making anything.
func plan(ctx context.Context, s *store.Store, request Request, start spec.Start) (*draft, error) {
	d := &draft{request: request}
	var err error
	if request.Clone != nil {
		err = planClone(s, d)
	} else {
		err = planFromImage(d)
	}
	if err != nil {
		return nil, err
	}
	d.Name = request.Name
	if d.Name == "" {
		d.Name = "mac-" + state.RandomID()[:8]
	}
	if err := spec.CheckName("name", d.Name); err != nil {
		return nil, vocab.About(vocab.Name, err)
	}
	d.VMID = state.RandomID()
	d.Keeper = request.Keeper

	dataDisks, _ := spec.DataDisks.In(request.Settings)
	if err := addDataDisks(&d.Record, dataDisks); err != nil {
		return nil, err
	}
	if err := checkResources(d.Record, request.Settings); err != nil {
		return nil, err
	}
	if err := start.Check(d.Net.Mode, d.spec.HasLoader()); err != nil {
		return nil, err
	}
	if err := awaitName(ctx, s, d.Name); err != nil {
		return nil, err
	}
	if err := checkNameFree(s, d.Name); err != nil {
		return nil, err
	}
	if d.Net, err = d.Net.Check(); err != nil {
		return nil, err
	}
	return d, power.CheckPrograms(d.spec.HasLoader())
}

func planFromImage(d *draft) (err error) {
	if d.spec, err = d.request.Settings.Apply(spec.Default()); err != nil {
		return err
	}
	beginsEmpty := d.spec.Resources.Installer != spec.None && d.request.Settings.Has(spec.Storage)
	if d.request.Image == "" && !beginsEmpty {
		return vocab.About("image", fault.Invalid.Errorf("name an image, or give %s and %s to begin with an empty disk", spec.Installer.Name, spec.Storage.Name))
	}
	d.Config = d.spec.Config
	d.Disks = store.NewDisks()
	if d.request.Warm {
		if err := planWarm(d); err != nil {
			return err
		}
	}
	return d.request.Pull.Check()
}

// addDataDisks adds disks that have no layers yet.
func addDataDisks(r *store.Record, wanted []spec.DataDisk) error {
	for _, want := range wanted {
		bytes, err := spec.DiskSize("a data disk", want.Size)
		if err != nil {
			return err
		}
		port, err := r.FreePort()
		if err != nil {
			return err
		}
		disk := store.Disk{Name: want.Name, Port: port, Size: bytes}
		if disk.Name == "" {
			disk.Name = fmt.Sprintf("data%d", len(r.Disks)-store.FirstDataIndex)
		}
		if slices.ContainsFunc(r.Disks, func(d store.Disk) bool { return d.Name == disk.Name }) {
			return fault.Invalid.Errorf("the VM already has a disk named %q", disk.Name)
		}
		r.Disks = append(slices.Clip(r.Disks), disk)
	}
	return nil
}

func checkNameFree(s *store.Store, name string) error {
	if err := s.CheckNotUpstream(name); err != nil {
		return err
	}
	if _, err := s.Read(name); !errors.Is(err, store.ErrMissing) {
		return fault.Conflict.Errorf("vm %q already exists; rm it first or pick another %s", name, vocab.Name)
	}
	return nil
}

// awaitName returns once a killed command no longer stands between a new VM and its name.
func awaitName(ctx context.Context, s *store.Store, name string) error {
	r, err := s.Read(name)
	if err != nil {
		return nil // the caller finds it free, or taken by a broken VM
	}
	if !r.OwnerGone() {
		return s.Dir.Await(ctx, state.FinishingLock(name))
	}
	if err := s.Dir.Await(ctx, store.JobLock(r.VMID)); err != nil {
		return err
	}
	return RemoveTemporary(ctx, s, name, r.VMID) // after a host reboot there is no finisher
}

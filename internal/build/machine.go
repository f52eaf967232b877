package build

import (
	"context"
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// machine is the VM that runs a build's steps. It is temporary, so it ends with this process at the latest.
type machine struct {
	*provision.Instance
	store      *store.Store
	output     *output
	runTimeout time.Duration

	identity   opencore.Identity
	taken      layer.Stack // its layers that hold the same disk as the build's position
	hasRunStep bool
}

// machine returns the build's VM, which it boots from the present position if there is none.
func (b *builder) machine(ctx context.Context) (*machine, error) {
	if b.vm != nil {
		return b.vm, nil
	}
	request := b.VM
	request.Image = b.base.Name
	var err error
	if request.Resolved, err = b.currentImage(); err != nil {
		return nil, err
	}
	start := b.Start
	start.Queue = true
	b.output.resultf("booting vm %q", request.Name)
	instance, err := provision.RunTemporary(ctx, b.store, request, start)
	if err != nil {
		return nil, err
	}
	b.vm = &machine{Instance: instance, store: b.store, output: b.output, runTimeout: b.RunTimeout, taken: b.position.layers}
	record, err := b.store.Read(request.Name)
	b.vm.identity = record.Hardware.Identity
	return b.vm, err
}

// currentImage returns the present position as an image with the base's defaults.
// It has the identity of the Mac that last ran the disk, since macOS opens Setup Assistant on a new one.
func (b *builder) currentImage() (*image.Image, error) {
	header, err := layer.Inspect(b.store.Layers.Path(b.position.layers.Top()))
	if err != nil {
		return nil, err
	}
	config := &image.Config{}
	if base := b.base.Config; base != nil {
		config = &image.Config{Defaults: base.Defaults, Password: base.Password}
	}
	if mode, given := spec.Net.In(b.VM.Settings); !given || mode == network.User { // elsewhere two builds could not share a MAC
		config.Identity = b.position.identity
	}
	return &image.Image{Name: b.base.Name, Layers: b.position.layers, VirtualSize: header.Size, Config: config}, nil
}

// expected returns a context in which the VM's name stands for no other VM.
func (vm *machine) expected(ctx context.Context) context.Context {
	return store.Expecting(ctx, vm.Started.Name, vm.Started.VMID)
}

// endMachine removes the build's VM, if there is one. After a failure the request may keep it.
func (b *builder) endMachine(ctx context.Context, failed bool) {
	if b.vm != nil {
		b.vm.End(ctx, failed)
		b.vm = nil
	}
}

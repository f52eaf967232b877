package api

import (
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

func (s *Server) listVMs(c *call, _ none) ([]spec.Status, error) { return s.engine.List(c.ctx) }

func (s *Server) inspectVM(c *call, _ none) (spec.Status, error) {
	status, err := s.engine.Inspect(c.ctx, c.vmName)
	if err == nil {
		setETag(c, status.VMID)
	}
	return status, err
}

// firstBoot says whether and how a new VM is started.
type firstBoot struct {
	Start bool `json:"start,omitempty" jsonschema:"boot it too; wait and queue imply this"`
	bootFields
}

type createRequest struct {
	Image string `json:"image,omitempty" jsonschema:"a stored name, a digest, a URL, or a reference with a registry host, which is pulled; with installer and storage it may be left out"`
	imagePullFields
	Warm bool `json:"warm,omitempty" jsonschema:"resume the image's RAM, with its hardware and identity; only for an image that you trust"`
	machineFields
	firstBoot
}

func (s *Server) createVM(c *call, in createRequest) (spec.Status, error) {
	request, err := in.fromImage(in.Image, in.imagePullFields, in.Warm)
	if err != nil {
		return spec.Status{}, err
	}
	return s.createOrRun(c, request, in.firstBoot)
}

type cloneRequest struct {
	originFields
	machineFields
	firstBoot
}

func (s *Server) cloneVM(c *call, in cloneRequest) (spec.Status, error) {
	return s.createOrRun(c, in.fromVM(c.vmName, in.originFields), in.firstBoot)
}

func (s *Server) createOrRun(c *call, request provision.Request, boot firstBoot) (spec.Status, error) {
	start, err := boot.start()
	switch {
	case err != nil:
		return spec.Status{}, err
	case boot.Start || start.Wait || start.Queue:
		started, err := s.engine.Run(c.ctx, request, start)
		return started.Status, err
	case start.VNC != nil:
		return spec.Status{}, vocab.About("vnc", fault.Invalid.Errorf("VNC settings are not saved; set start, or give them when you start the VM"))
	}
	return s.engine.Create(c.ctx, request, nil)
}

type setRequest struct{ changedSettings }

func (s *Server) setVM(c *call, in setRequest) (spec.Status, error) {
	if in.change.IsZero() {
		return spec.Status{}, fault.Invalid.Errorf(`name a setting to change, such as {"cpus": 8}`)
	}
	return s.engine.Set(c.ctx, c.vmName, in.change)
}

type removeQuery struct {
	Force bool `json:"force,omitempty" jsonschema:"also remove a broken VM, or one whose network will not tear down"`
}

func (s *Server) removeVM(c *call, in removeQuery) (none, error) {
	return none{}, s.engine.Remove(c.ctx, c.vmName, in.Force)
}

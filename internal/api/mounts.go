package api

import (
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

type mountRequest struct {
	Mount string `json:"mount" jsonschema:"SHARE:GUEST or SHARE:GUEST:ro, where SHARE names a folder that the server offers"`
}

func (s *Server) mountFolder(c *call, in mountRequest) (spec.Status, error) {
	m, err := mount.Parse(in.Mount)
	if err != nil {
		return spec.Status{}, vocab.About("mount", err)
	}
	return s.engine.Mount(c.ctx, c.vmName, m)
}

type unmountRequest struct {
	Guest string `json:"guest" jsonschema:"the guest's folder, as the mount names it"`
	Force bool   `json:"force,omitempty" jsonschema:"take it even from a guest that is using it, or does not answer"`
}

func (s *Server) unmountFolder(c *call, in unmountRequest) (spec.Status, error) {
	return s.engine.Unmount(c.ctx, c.vmName, in.Guest, in.Force)
}

package api

import (
	"slices"

	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/vm/spec"
)

type pruneRequest struct {
	Filter []string `json:"filter,omitempty" jsonschema:"remove only the VMs that meet these conditions, each KEY=VALUE, such as label=ci or until=24h"`
	DryRun bool     `json:"dry_run,omitempty" jsonschema:"only say which VMs would be removed"`
	VMIDs  []string `json:"vmids,omitzero" jsonschema:"remove none but the VMs with these ids, such as those of a dry run that a user has confirmed; an empty list removes nothing"`
}

type pruned struct {
	Removed []spec.Status `json:"removed" jsonschema:"the VMs that were removed, or with dry_run would be, as they last were"`
}

func (s *Server) pruneVMs(c *call, in pruneRequest) (pruned, error) {
	wanted, err := filter.VMs().ParseForRemoval(in.Filter)
	if err != nil {
		return pruned{}, err
	}
	vms, err := s.engine.Prunable(c.ctx)
	if err != nil {
		return pruned{}, err
	}
	vms = wanted.Select(vms)
	if in.VMIDs != nil {
		vms = slices.DeleteFunc(vms, func(vm spec.Status) bool { return !slices.Contains(in.VMIDs, vm.VMID) })
	}
	if !in.DryRun {
		vms, err = s.engine.Prune(c.ctx, vms)
	}
	return pruned{Removed: append([]spec.Status{}, vms...)}, err
}

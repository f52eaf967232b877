package mcp

import (
	"context"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/disk"
)

type snapshotInput struct {
	target
	Tag    string `json:"tag,omitempty" jsonschema:"A name for the snapshot, of letters, digits, dots, dashes and underscores. Generated if left out."`
	Delete bool   `json:"delete,omitempty" jsonschema:"Delete the snapshot with this tag, and take none. Only for a VM that you have created."`
}

type restoreInput struct {
	target
	Tag string `json:"tag,omitempty" jsonschema:"The snapshot to go back to. The newest if left out."`
	bootWait
}

func (s *server) addSnapshotTools(protocol *sdk.Server) {
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_snapshot", Annotations: destroys(),
		Description: "Take a snapshot of a VM's disks, to go back to with vm_restore. It is quick, and the VM runs on. " +
			"It holds the files, but not the memory: no open program or unsaved work.",
	}, s.snapshot)
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_restore", Annotations: destroys(),
		Description: "Put a VM's disks back as a snapshot has them, and boot it again. " +
			"All that has changed since is lost, and so is every running program. Every snapshot stays.",
	}, s.restore)
}

func (s *server) snapshot(ctx context.Context, in snapshotInput) (reply, error) {
	m, ctx, err := s.reach.find(ctx, in.VM)
	if err != nil {
		return nil, err
	}
	tag := strings.TrimSpace(in.Tag)
	if in.Delete {
		return s.deleteSnapshot(ctx, m, tag)
	}
	tag, err = s.engine.TakeSnapshot(ctx, m.name, tag)
	if err != nil {
		return nil, err
	}
	return textReply(fmt.Sprintf("Took the snapshot %s of %s.", tag, m.name)), nil
}

func (s *server) deleteSnapshot(ctx context.Context, m *machine, tag string) (reply, error) {
	if !m.own() {
		return nil, fault.Invalid.Errorf("vm %q is the operator's, and so are its snapshots; you cannot delete them", m.name)
	}
	if err := s.engine.DeleteSnapshot(ctx, m.name, tag); err != nil {
		return nil, err
	}
	return textReply(fmt.Sprintf("Deleted the snapshot %s of %s.", tag, m.name)), nil
}

func (s *server) restore(ctx context.Context, in restoreInput) (reply, error) {
	limit, err := in.limit()
	if err != nil {
		return nil, err
	}
	m, ctx, err := s.reach.find(ctx, in.VM)
	if err != nil {
		return nil, err
	}
	tag, err := s.engine.Restore(ctx, m.name, disk.RestoreOptions{Tag: strings.TrimSpace(in.Tag), Force: true})
	if err != nil {
		return nil, err
	}
	described, err := s.startAndAwait(ctx, m, limit) // Restore starts only a VM that was running
	return append(described, textReply(fmt.Sprintf("Restored the snapshot %s of %s.", tag, m.name))...), err
}

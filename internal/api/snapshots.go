package api

import (
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

func (s *Server) listSnapshots(c *call, _ none) ([]disk.SnapshotInfo, error) {
	return s.engine.ListSnapshots(c.vmName)
}

type snapshotRequest struct {
	Tag string `json:"tag,omitempty" jsonschema:"the snapshot's name; made from the time if left out"`
}

type snapshotTag struct {
	Tag string `json:"tag" jsonschema:"the name of the snapshot that was taken or restored"`
}

func (s *Server) takeSnapshot(c *call, in snapshotRequest) (snapshotTag, error) {
	tag, err := s.engine.TakeSnapshot(c.ctx, c.vmName, in.Tag)
	return snapshotTag{tag}, err
}

// createdTime parses the time by which a request tells a snapshot from a later one with its tag. It is zero if left out.
func createdTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	created, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return time.Time{}, fault.Invalid.Errorf("%s must be a time as the list of snapshots gives it, not %.60q", vocab.Field("created"), text)
	}
	return created, nil
}

type deleteSnapshotQuery struct {
	Created string `json:"created,omitempty" jsonschema:"refuse unless the snapshot is listed with this time"`
}

func (s *Server) deleteSnapshot(c *call, in deleteSnapshotQuery) (none, error) {
	created, err := createdTime(in.Created)
	if err != nil {
		return none{}, err
	}
	return none{}, s.engine.DeleteSnapshotTakenAt(c.ctx, c.vmName, c.r.PathValue("tag"), created)
}

type restoreRequest struct {
	Tag     string `json:"tag,omitempty" jsonschema:"the snapshot's name; the newest if left out"`
	Created string `json:"created,omitempty" jsonschema:"refuse unless the snapshot is listed with this time"`
	Force   bool   `json:"force,omitempty" jsonschema:"cut a running VM's power and start it again, or discard saved RAM"`
	vncFields
}

func (s *Server) restoreVM(c *call, in restoreRequest) (snapshotTag, error) {
	vnc, err := in.vnc()
	if err != nil {
		return snapshotTag{}, err
	}
	created, err := createdTime(in.Created)
	if err != nil {
		return snapshotTag{}, err
	}
	tag, err := s.engine.Restore(c.ctx, c.vmName, disk.RestoreOptions{Tag: in.Tag, Created: created, Force: in.Force, VNC: vnc})
	return snapshotTag{tag}, err
}

func (s *Server) compactVM(c *call, _ none) (spec.Status, error) {
	if err := s.engine.Compact(c.ctx, c.vmName); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

type commitRequest struct {
	imageRef
	WithPassword bool `json:"with_password,omitempty" jsonschema:"store the login's password, which anyone who can pull the image can read"`
	KeepIdentity bool `json:"keep_identity,omitempty" jsonschema:"give VMs from the image this serial number, UUID and MAC"`
	Warm         bool `json:"warm,omitempty" jsonschema:"store a suspended VM's RAM too, which anyone who can pull the image can read"`
}

func (s *Server) commitVM(c *call, in commitRequest) (image.View, error) {
	noClobber, err := wantsFreeName(c.r)
	if err != nil {
		return image.View{}, err
	}
	o := disk.CommitOptions{WithPassword: in.WithPassword, KeepIdentity: in.KeepIdentity, Warm: in.Warm, NoClobber: noClobber}
	return s.imageView(s.engine.Commit(c.ctx, c.vmName, in.Ref, o))
}

type exportRequest struct {
	pushRequest
	LocalName string `json:"local_name,omitempty" jsonschema:"also store the image on this host, under this name"`
}

func (s *Server) exportVM(c *call, in exportRequest) (pushed, error) {
	return pushedView(s.engine.Export(c.ctx, c.vmName, in.Ref, in.LocalName, in.options()))
}

type growRequest struct{ loginFields }

func (s *Server) growVM(c *call, in growRequest) (spec.Status, error) {
	if err := s.engine.Grow(c.ctx, c.vmName, in.login()); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

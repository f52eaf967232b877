// Package store keeps VMs in the state directory: their records, secrets and locks.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// ErrMissing is in the chain of every error about a VM that does not exist.
var ErrMissing = errors.New("not found")

// Store is the VMs of one state directory, and the stores that their records point into.
// It keeps no state of its own, so any number of them, in any number of goroutines, can share the directory.
type Store struct {
	Dir     state.Dir
	Layers  *layer.Store
	Images  *image.Store
	Loaders *opencore.Store
	// Downloads are the layers that VMs may use before they are in Layers.
	Downloads *lazy.Store
	// Executable is the cocoon-macos binary that supervises VMs. Open sets it to this program.
	Executable string
	// DefaultPassword is tried as well as a VM's own, by every login that is given none.
	DefaultPassword string
}

// Open returns the Store of the state directory at path. It makes nothing.
func Open(path string) (*Store, error) {
	dir, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's file: %w", err)
	}
	s := &Store{Dir: dir, Loaders: opencore.NewStore(dir), Executable: executable}
	s.Layers = layer.NewStore(dir, s.Roots)
	s.Downloads = lazy.NewStore(dir, s.Layers, executable)
	s.Layers.Unfinished = s.Downloads
	s.Images = image.NewStore(dir, s.Layers, s.Downloads)
	return s, nil
}

// Roots returns every layer that an image, a VM or the build cache names, and an error if that may not be all.
func (s *Store) Roots() ([]layer.Name, error) {
	cached, err := s.Images.CachedFiles()
	if err != nil {
		return nil, err
	}
	roots, err := s.RootsWithoutCache()
	return append(roots, cached...), err
}

// RootsWithoutCache is Roots for images and VMs alone.
func (s *Store) RootsWithoutCache() ([]layer.Name, error) {
	roots, err := image.Roots(s.Dir)
	if err != nil {
		return nil, err
	}
	if err := s.Images.CheckComplete(); err != nil {
		return nil, err
	}
	records, err := s.CompleteRecords()
	for _, record := range records {
		roots = append(roots, record.Files()...)
	}
	return roots, err
}

// Names lists the VMs' folders. One that a killed command left may have no record.
func (s *Store) Names() ([]string, error) { return state.Names(s.Dir.Machines()) }

// Records returns the record of every VM that has a usable one, and an error if any has not.
func (s *Store) Records() ([]Record, error) {
	names, firstErr := s.Names()
	var records []Record
	for _, name := range names {
		record, err := s.Read(name)
		switch {
		case err == nil:
			records = append(records, record)
		case !errors.Is(err, ErrMissing) && firstErr == nil:
			firstErr = err
		}
	}
	return records, firstErr
}

// Read returns a VM's record. With state.ErrNewer it comes back as far as it is understood.
func (s *Store) Read(name string) (Record, error) {
	if !spec.IsName(name) {
		return Record{}, notFound(name)
	}
	record, err := state.ReadRecord[Record](s.Dir.Machine(name).Path(state.Record), recordVersion)
	if err == nil {
		err = record.validate(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return Record{}, notFound(name)
	case errors.Is(err, state.ErrNewer):
		record.Name = name
		return record, fault.Conflict.Errorf("vm %q: %w", name, err)
	case err != nil:
		return Record{Name: name}, fault.Conflict.Errorf("vm %q is broken (%w); repair its record, or remove it with %s", name, err, vocab.Remove.Forced())
	}
	return record, nil
}

// ReadToShow is Read for a caller that neither rewrites the record nor starts the VM, and so can use a newer one.
func (s *Store) ReadToShow(name string) (Record, error) {
	record, err := s.Read(name)
	if errors.Is(err, state.ErrNewer) {
		return record, nil
	}
	return record, err
}

func notFound(name string) error { return fault.NotFound.Errorf("vm %q %w", name, ErrMissing) }

// CheckNotUpstream refuses the name of a VM that cocoonstack/cocoon-macos keeps in the same directory.
func (s *Store) CheckNotUpstream(name string) error {
	folder := s.Dir.UpstreamVM(name)
	if _, err := os.Lstat(folder); err == nil {
		return fault.Conflict.Errorf("vm %q belongs to cocoonstack/cocoon-macos, in %s; use that tool on it, or pick another %s", name, folder, vocab.Name)
	}
	return nil
}

// Spec returns every setting of a stored VM. Its resources are read back from what was made of them.
func (s *Store) Spec(r Record, secrets spec.Secrets) spec.Spec {
	resources := spec.Resources{Model: r.Hardware.Identity.Model, Installer: spec.None, OpenCore: spec.None}
	for i, disk := range r.Disks {
		top := s.Layers.Path(disk.Layers.Top())
		switch i {
		case NVRAMIndex:
			resources.OVMFVars = top
		case SystemIndex:
			resources.Storage = disk.Size
		default:
			resources.DataDisks = append(resources.DataDisks, spec.DataDisk{Name: disk.Name, Size: disk.Size, Path: top})
		}
	}
	if r.Installer != nil {
		resources.Installer = s.Layers.Path(r.Installer.Layers.Top())
	}
	if r.HasLoader() {
		resources.OpenCore = s.Loaders.Path(r.Hardware.Loader)
	}
	if r.Hardware.Firmware != "" {
		resources.OVMFCode = s.Layers.Path(r.Hardware.Firmware)
	}
	return spec.Spec{Config: r.Config, Secrets: secrets, Resources: resources}
}

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vocab"
)

// CheckPresent reports the first of these files of a VM that is missing, and is not downloading either.
func (s *Store) CheckPresent(r Record, files []layer.Name) error {
	files = s.Downloads.WithoutPartial(r.Downloads, files)
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		if !missing(s.Layers.Path(file)) {
			continue
		}
		remedy := errors.New("restore a snapshot that does not need it")
		switch {
		case slices.Contains(r.Saved.Files(), file):
			remedy = vocab.Errorf("discard its RAM with %s", vocab.Stop.On(r.Name).With(vocab.Force, ""))
		case file.IsImage():
			remedy = errors.New("pull its image again")
		case !slices.Contains(r.Disks.Files(), file) && slices.ContainsFunc(r.Snapshots, func(s Snapshot) bool { return slices.Contains(s.Disks.Files(), file) }):
			remedy = errors.New("delete the snapshots that need it")
		}
		return s.namesMissingFile(r, s.Layers.Path(file), remedy)
	}
	return nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *Store) namesMissingFile(r Record, path string, remedy error) error {
	short, _ := filepath.Rel(s.Dir.Root(), path) // both are absolute
	return fault.Conflict.Errorf("vm %q is broken (its record names %s, which is missing); repair its record, put the file back, %w, or remove the VM with %s",
		r.Name, short, remedy, vocab.Remove)
}

// checkComplete reports a file that the record names and that is missing. The name may be what is damaged,
// and the real file then looks like garbage.
func (s *Store) checkComplete(r Record) error {
	if err := s.CheckPresent(r, r.Files()); err != nil {
		return err
	}
	if path := s.Loaders.Path(r.Hardware.Loader); r.HasLoader() && missing(path) {
		return s.namesMissingFile(r, path, errors.New("install the same loader again"))
	}
	return nil
}

// ReadComplete is Read that also fails, with the whole record, if that names a missing file.
// Read does not, so that such a VM can still be stopped, restored and removed.
func (s *Store) ReadComplete(name string) (Record, error) {
	record, err := s.Read(name)
	for err == nil {
		incomplete := s.checkComplete(record)
		if incomplete == nil {
			break
		}
		// Without a lock, the file may have gone with a change to the record.
		checked := record
		record, err = s.Read(name)
		if err == nil && slices.Equal(record.Files(), checked.Files()) && record.Hardware.Loader == checked.Hardware.Loader {
			return record, incomplete
		}
	}
	return record, err
}

// CompleteRecords is Records that also fails if one names a missing file. It is for a caller who
// takes what no record names to be unused, and who holds the store's lock exclusively.
func (s *Store) CompleteRecords() ([]Record, error) {
	records, err := s.Records()
	for _, record := range records {
		if err == nil {
			err = s.checkComplete(record)
		}
	}
	return records, err
}

// CheckDisks refuses a VM that would read a layer which is missing, or shorter than when it was frozen.
// The caller has locked and reconciled it.
func (s *Store) CheckDisks(r Record) error {
	files := r.Disks.Files()
	if r.Installer != nil {
		files = append(files, r.Installer.Layers...)
	}
	if r.Hardware.Firmware != "" {
		files = append(files, r.Hardware.Firmware)
	}
	if err := s.CheckPresent(r, files); err != nil {
		return err
	}
	if err := s.CheckFrozen(r, slices.DeleteFunc(files, r.Writes)); err != nil {
		return fmt.Errorf("vm %q cannot be used, since %w", r.Name, err)
	}
	return nil
}

// CheckFrozen is layer.Store.CheckFrozen for those of a VM's files that are not still downloading.
func (s *Store) CheckFrozen(r Record, files []layer.Name) error {
	return s.Layers.CheckFrozen(s.Downloads.WithoutPartial(r.Downloads, files)...)
}

// AwaitDownloads returns once a VM's layers are whole, for a verb that gives them to qemu-img. It takes no lock.
func (s *Store) AwaitDownloads(ctx context.Context, name string) error {
	record, _ := s.Read(name) // the verb says what is wrong with the VM
	return s.Downloads.AwaitAll(ctx, record.Downloads, event.Reporter(ctx))
}

package provision

import (
	"errors"
	"io/fs"
	"os"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// The limits of a pflash device.
const (
	maxFlash   = 8 * size.MiB
	flashBlock = 4 * size.KiB
)

// checkResources checks, as far as it can without an image or media, what a change would make for the VM of r.
func checkResources(r store.Record, change spec.Change) error {
	if err := opencore.CheckPath(change.HostPath(spec.OpenCore)); err != nil {
		return err
	}
	for _, setting := range []spec.Setting{spec.OpenCore, spec.Installer, spec.OVMFCode, spec.OVMFVars} {
		if err := checkExists(setting, change.HostPath(setting)); err != nil {
			return err
		}
	}
	for _, setting := range []spec.Setting{spec.OVMFCode, spec.OVMFVars} {
		if err := checkFlash(change.HostPath(setting)); err != nil {
			return err
		}
	}
	if bytes, given := spec.Storage.In(change); given {
		trial := r.Disks[store.SystemIndex]
		if err := trial.Grow(bytes); err != nil {
			return err
		}
	}
	if source, given := spec.Installer.In(change); given && source != spec.None && r.Installer == nil {
		_, err := r.FreePort()
		return err
	}
	return nil
}

func checkExists(setting spec.Setting, path string) error {
	if path == "" || path == spec.None { // checkFlash refuses None, since no VM can go without firmware
		return nil
	}
	name := setting.Describe().Name
	_, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("%s: there is no file %s", name, path)
	case err != nil:
		return fault.Invalid.Errorf("%s: %w", name, err)
	}
	return nil
}

func checkFlash(path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a firmware file", path)
	}
	format, err := layer.RawOrQcow2(path)
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	bytes := info.Size()
	if format != "raw" {
		header, err := layer.Inspect(path)
		if err != nil {
			return err
		}
		bytes = header.Size
	}
	if bytes > maxFlash || bytes%flashBlock != 0 {
		return fault.Invalid.Errorf("%s is not UEFI firmware: that is a multiple of %s, up to %s", path, size.Format(flashBlock), size.Format(maxFlash))
	}
	return nil
}

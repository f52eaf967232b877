package store

import (
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/state"
)

const historyVersion = 1

// historyFile is the history of a VM's image. A commit continues it, also after the image has lost its name.
type historyFile struct {
	Version int          `json:"version"`
	Steps   []image.Step `json:"steps"`
}

// ImageHistory returns the history of a VM's image. Without a usable file, that is not known.
func (s *Store) ImageHistory(name string) []image.Step {
	file, _ := state.ReadRecord[historyFile](s.Dir.Machine(name).Path(state.ImageHistory), historyVersion)
	return file.Steps
}

// WriteImageHistory is for a VM that is being made.
func (vm *Locked) WriteImageHistory(steps []image.Step) error {
	if len(steps) == 0 {
		return nil
	}
	return state.WriteRecord(vm.Store.Dir, vm.Folder.Path(state.ImageHistory), historyFile{historyVersion, steps})
}

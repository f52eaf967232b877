package store

import (
	"os"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
)

// BootReads returns what a VM's latest boot and first login read of its system disk, as far as that is known.
// The trace does not name the drives, so that is taken to be the one of which most was read.
func (s *Store) BootReads(name string) layer.Reads {
	trace, err := os.Open(s.Dir.Machine(name).Path(state.BootReads))
	if err != nil {
		return nil
	}
	defer trace.Close()
	drives := map[string]*layer.ReadRecorder{}
	busiest := &layer.ReadRecorder{}
	_ = qemu.ParseTrace(trace, func(read qemu.TracedRead) { // what comes before an error is still of use
		drive := drives[read.Drive]
		if drive == nil {
			drive = &layer.ReadRecorder{}
			drives[read.Drive] = drive
		}
		drive.Add(read.Offset, read.Length)
		if drive.Blocks() > busiest.Blocks() {
			busiest = drive
		}
	})
	return busiest.Reads
}

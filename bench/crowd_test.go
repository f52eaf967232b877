package bench

import (
	"fmt"
	"os"
	"testing"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/test/harness"
)

// crowdSize is how many VMs the targets for a crowded state directory assume.
const crowdSize = 2000

// crowd returns a host with crowdSize stopped VMs on one image, and their names. h.Released() runs
// the first release on the same VMs. Each VM has an NVRAM and a system disk of its own, both written to.
//
// They are copies of one VM that the release made, since 2,000 runs of `create` would take minutes.
func crowd(b *testing.B) (h *harness.Host, names []string) {
	b.Helper()
	h = harness.New(b)
	b.Cleanup(func() { harness.Check(b, os.RemoveAll(h.Dir)) }) // quicker than the harness's `vm rm`
	released := h.Released()
	released.OK("image", "import", harness.BlankDisk(b), "base:1")
	released.OK(harness.Small("create", "seed", "base:1")...)
	harness.Tool(b, "qemu-io", "-f", "qcow2", "-c", "write 0 4k", released.Inspect("seed").Disk)

	s := harness.Must[*store.Store](b)(store.Open(h.Dir))
	for i := range crowdSize {
		name := fmt.Sprintf("vm-%04d", i)
		copyVM(b, s, "seed", name)
		names = append(names, name)
	}
	released.OK("vm", "rm", "seed")
	harness.Tool(b, "sync", "--file-system", h.Dir)
	return h, names
}

// copyVM stores a copy of a stopped VM, with a copy of each of its tops.
func copyVM(b *testing.B, s *store.Store, source, name string) {
	copyFile := func(from, to string) {
		harness.Check(b, os.WriteFile(to, harness.Must[[]byte](b)(os.ReadFile(from)), 0o600))
	}
	record := harness.Must[store.Record](b)(s.Read(source))
	record.Name = name
	record.VMID = state.RandomID()
	for _, disk := range record.Disks {
		top := layer.Name(state.RandomID() + string(layer.Disk))
		copyFile(s.Layers.Path(disk.Layers.Top()), s.Layers.Path(top))
		disk.Layers[len(disk.Layers)-1] = top
	}
	folder := s.Dir.Machine(name)
	harness.Check(b, os.Mkdir(string(folder), 0o700))
	copyFile(s.Dir.Machine(source).Path(state.Secrets), folder.Path(state.Secrets))
	harness.Check(b, state.WriteRecord(s.Dir, folder.Path(state.Record), record))
}

package layer

import (
	"bytes"
	"os"
	"testing"

	"cocoon-macos/internal/size"
)

// Whatever Locate leaves out is wiped, and QEMU must still read the recorded blocks right.
func TestLocateFindsAllThatTheReadsNeed(t *testing.T) {
	store, work := beginWork(t, noRoots)
	defer work.End(t.Context())
	const diskSize = 2 * size.GiB
	base := overlay(t, work, "", diskSize)
	run(t, "qemu-io", "-f", "qcow2", "-c", "write -P 1 0 8M", "-c", "write -P 2 1G 8M", store.Path(base))
	top := overlay(t, work, base, diskSize)
	run(t, "qemu-io", "-f", "qcow2", "-c", "write -c -P 3 1M 64k", "-c", "write -z 2M 64k", "-c", "write -P 4 3M 1M", store.Path(top))
	stack := Stack{base, top}

	var recorder ReadRecorder
	for _, offset := range []int64{size.GiB + size.MiB, size.MiB, 2 * size.MiB, 100, 3 * size.MiB, size.MiB, diskSize + size.GiB} {
		recorder.Add(offset, 512)
	}
	var whole, kept [2][]byte
	for i, name := range stack {
		whole[i], _ = os.ReadFile(store.Path(name))
		kept[i] = make([]byte, len(whole[i]))
		copy(kept[i], whole[i][:4*readBlock]) // the header and the top tables, which QEMU reads as it opens the file
	}
	var located int64
	err := store.Locate(stack, recorder.Reads, func(layer int, offset, length int64) {
		end := min(offset+length, int64(len(whole[layer])))
		if !bytes.Equal(kept[layer][offset:end], whole[layer][offset:end]) {
			located += length
		}
		copy(kept[layer][offset:end], whole[layer][offset:end])
	})
	if err != nil || located > 7*readBlock {
		t.Fatalf("five blocks and their three tables take %d bytes (%v)", located, err)
	}
	for i, name := range stack {
		if err := os.WriteFile(store.Path(name), kept[i], 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run(t, "qemu-io", "-r", "-f", "qcow2", "-c", "read -P 2 1025M 64k", "-c", "read -P 3 1M 64k", "-c", "read -P 0 2M 64k",
		"-c", "read -P 1 0 64k", "-c", "read -P 4 3M 64k", store.Path(top))
}

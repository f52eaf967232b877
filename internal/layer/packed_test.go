package layer

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/state"
)

func packed(t *testing.T, content []byte) (*Work, Name) {
	t.Helper()
	dir, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	work, err := NewStore(dir, func() ([]Name, error) { return nil, nil }).Begin()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(work.Release)
	name, file, err := work.Create(RAM)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		t.Fatal(err)
	}
	blob, _, err := work.Pack(t.Context(), name, "")
	if err != nil {
		t.Fatal(err)
	}
	return work, blob
}

func TestUnpackGivesWhatWasPackedWithHoles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		content := make([]byte, 4*blockSize+random.Int64N(blockSize))
		for range random.IntN(8) {
			start := random.IntN(len(content))
			copy(content[start:], bytes.Repeat([]byte{1}, random.IntN(3*int(pageSize))))
		}
		work, blob := packed(t, content)
		name, err := work.Unpack(t.Context(), blob, RAM, int64(len(content)), "")
		if err != nil {
			t.Fatal(err)
		}
		got, err := os.ReadFile(work.store.Path(name))
		if err != nil || !bytes.Equal(got, content) {
			t.Fatalf("%d bytes came back as %d others (%v)", len(content), len(got), err)
		}
		if used := state.DiskUsage(work.store.Path(name)); used > blockSize {
			t.Errorf("a few pages take %d bytes", used)
		}
	}
}

func TestUnpackStopsAtItsLimit(t *testing.T) {
	work, blob := packed(t, make([]byte, 2*blockSize))
	_, err := work.Unpack(t.Context(), blob, RAM, blockSize, "")
	if err == nil || !strings.Contains(err.Error(), "unpacks to more than") || work.store.Has(UnpackedName(blob.Digest(), RAM)) {
		t.Errorf("got %v", err)
	}
}

func TestHostileExtentsAreRefused(t *testing.T) {
	const limit = 100
	for _, extents := range [][]extent{
		{{Offset: -1, Length: 1}},
		{{Offset: 1, Length: -1}},
		{{Offset: 1, Length: math.MaxInt64}},
		{{Offset: math.MaxInt64}},
		{{Offset: 50, Length: 16}, {}, {Offset: 10}}, // the second is the first one's data
		{{Offset: 0, Length: 50}},
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), "ram"))
		if err != nil {
			t.Fatal(err)
		}
		data, _ := binary.Append(nil, binary.BigEndian, extents)
		if err := readExtents(file, bytes.NewReader(data), limit, func(int64) error { return nil }); err == nil {
			t.Errorf("%v was taken", extents)
		}
		_ = file.Close()
	}
}

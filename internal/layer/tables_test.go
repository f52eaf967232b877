package layer

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// writtenQcow2 returns the path of a qcow2 with plain, zeroed, discarded and compressed clusters.
func writtenQcow2(t *testing.T, options string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "disk.qcow2")
	run(t, "qemu-img", "create", "-f", "qcow2", "-o", options, path, "1G")
	run(t, "qemu-io", "-f", "qcow2", "-c", "write 0 512k", "-c", "write -z 64k 64k", "-c", "discard 256k 64k",
		"-c", "write -c 512k 128k", "-c", "write 900M 4k", path)
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSoundTablesPassInEveryLayout(t *testing.T) {
	for _, options := range []string{"compat=1.1", "compat=0.10", "cluster_size=4096", "refcount_bits=1", "refcount_bits=64", "extended_l2=on"} {
		data := readFile(t, writtenQcow2(t, options))
		if err := checkTables(bytes.NewReader(data), int64(len(data))); err != nil {
			t.Errorf("%s: %v", options, err)
		}
	}
}

// soundToQEMU reports whether qemu-img check finds nothing worse than leaks.
func soundToQEMU(path string) bool {
	output, _ := exec.Command("qemu-img", "check", "--output=json", "-f", "qcow2", path).Output()
	var result struct {
		Corruptions int `json:"corruptions"`
		Errors      int `json:"check-errors"`
	}
	return json.Unmarshal(output, &result) == nil && result.Corruptions+result.Errors == 0
}

func TestTablesAreJudgedAsQEMUImgDoes(t *testing.T) {
	path := writtenQcow2(t, "compat=1.1")
	good := readFile(t, path)
	const cluster = 1 << 16
	// Where the used entries lie: of the refcount table, the refcount block, the L1 table and the first L2 table.
	areas := [][2]int{{cluster, 16}, {2 * cluster, 40}, {3 * cluster, 16}, {4 * cluster, 96}}
	random := rand.New(rand.NewPCG(1, 2))
	unsound := 0
	const rounds = 120
	for range rounds {
		area := areas[random.IntN(len(areas))]
		offset, bit := area[0]+random.IntN(area[1]), random.IntN(8)
		data := bytes.Clone(good)
		data[offset] ^= 1 << bit
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		err := checkTables(bytes.NewReader(data), int64(len(data)))
		if sound := soundToQEMU(path); sound != (err == nil) {
			t.Errorf("with bit %d of byte %#x flipped, qemu-img finds it sound: %t; we say %v", bit, offset, sound, err)
		}
		if err != nil {
			unsound++
		}
	}
	if unsound == 0 || unsound == rounds {
		t.Errorf("%d of %d were unsound, which shows nothing", unsound, rounds)
	}
}

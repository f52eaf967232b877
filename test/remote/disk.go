package remote

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"cocoon-macos/internal/process"
)

// Noise returns an endless stream that does not compress, the same for the same seed.
func Noise(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

// Bytes returns n bytes of Noise.
func Bytes(seed byte, n int64) []byte {
	data := make([]byte, n)
	_, _ = io.ReadFull(Noise(seed), data) // never fails
	return data
}

// RawDisk writes a disk of Noise that has a boot signature, and returns its path.
func RawDisk(tb testing.TB, seed byte, size int64) string {
	tb.Helper()
	file, err := os.Create(filepath.Join(tb.TempDir(), "disk.img"))
	if err == nil {
		defer file.Close()
		_, err = io.CopyN(file, Noise(seed), size)
	}
	if err == nil {
		_, err = file.WriteAt([]byte{0x55, 0xaa}, 510)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return file.Name()
}

// Qcow2 is RawDisk as a qcow2.
func Qcow2(tb testing.TB, seed byte, size int64) string {
	tb.Helper()
	raw := RawDisk(tb, seed, size)
	path := filepath.Join(filepath.Dir(raw), "disk.qcow2")
	QEMUImg(tb, "convert", "-f", "raw", "-O", "qcow2", raw, path)
	_ = os.Remove(raw) // it only takes room until the test ends
	return path
}

// QEMUImg runs qemu-img, and fails the test if that does.
func QEMUImg(tb testing.TB, args ...string) {
	tb.Helper()
	if output, err := process.QEMUImg.Run(tb.Context(), "", args...); err != nil {
		tb.Fatalf("qemu-img %q: %v %s", args, err, output)
	}
}

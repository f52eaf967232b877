package layer

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"cocoon-macos/internal/size"
)

// sealedFile returns a sealed file of 3.5 MiB: data, two blocks of holes, and data.
func sealedFile(t *testing.T) (*Store, Name, *os.File) {
	t.Helper()
	store, work := beginWork(t, noRoots)
	t.Cleanup(func() { work.End(t.Context()) })
	name, file, err := work.Create(RAM)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	put(t, file, 0)
	put(t, file, 3*size.MiB+512*size.KiB)
	if err := store.SealSaved(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	return store, name, file
}

func put(t *testing.T, file *os.File, offset int64) {
	t.Helper()
	if _, err := file.WriteAt([]byte("data"), offset); err != nil {
		t.Fatal(err)
	}
}

func TestAStreamGivesOutNoDamagedBlock(t *testing.T) {
	store, name, file := sealedFile(t)
	put(t, file, 2*size.MiB+100)
	stream, err := store.OpenStream(name)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var out bytes.Buffer
	if _, err := stream.WriteTo(&out); !errors.As(err, new(StreamError)) || int64(out.Len()) != 2*size.MiB {
		t.Errorf("it gave out %d bytes, and ended with %v", out.Len(), err)
	}
}

func TestRotThatVerifyFindsFailsTheCheapCheckToo(t *testing.T) {
	store, name, file := sealedFile(t)
	put(t, file, size.MiB)
	// A failing disk changes the content and not the stamp.
	known, _ := store.readSeal(name)
	stamp, err := stampOf(file)
	if err != nil {
		t.Fatal(err)
	}
	store.restamp(name, known, stamp)

	if err := store.CheckShared(t.Context(), name); err != nil {
		t.Fatalf("the cheap check has read the file: %v", err)
	}
	if store.Verify(t.Context(), name, nil) == nil || store.CheckShared(t.Context(), name) == nil {
		t.Error("the damage passes")
	}
}

func TestADamagedSealCondemnsNothing(t *testing.T) {
	store, name, _ := sealedFile(t)
	good := readFile(t, store.sealPath(name))
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, good[:i]} {
			if err := os.WriteFile(store.sealPath(name), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := store.Verify(t.Context(), name, nil); err != nil {
				t.Fatalf("with the seal damaged at byte %d: %v", i, err)
			}
		}
	}
}

package state

import (
	"errors"
	"testing"
)

func TestALockWithoutAFileExcludesOneWithAFile(t *testing.T) {
	d := Dir{t.TempDir()}
	if err := d.Init(); err != nil {
		t.Fatal(err)
	}
	ways := map[string]func(string) (*Lock, error){"file": d.TryLock, "byte": d.tryLockByte}
	for first, takeFirst := range ways {
		for second, takeSecond := range ways {
			lock, err := takeFirst("a")
			if err != nil {
				t.Fatal(err)
			}
			if _, err := takeSecond("a"); !errors.Is(err, ErrBusy) || !d.Held("a") {
				t.Errorf("a %s lock beside a %s lock: %v", second, first, err)
			}
			other, err := takeSecond("b")
			if err != nil {
				t.Fatalf("a %s lock of another name: %v", second, err)
			}
			other.Unlock()
			lock.Unlock()
			if d.Held("a") || !d.Exists() {
				t.Errorf("a %s lock is still held, or took the format file with it", first)
			}
		}
	}
}

package userfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const limit = 8

// readers are both ways to read a file.
var readers = map[string]func(context.Context, string) ([]byte, error){
	"Read": func(ctx context.Context, path string) ([]byte, error) { return Read(ctx, path, limit) },
	"Load": func(ctx context.Context, path string) ([]byte, error) {
		return Load(ctx, []string{path}, limit, func() ([]byte, error) { return os.ReadFile(path) })
	},
}

func newFIFO(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAPipeIsReadToItsEnd(t *testing.T) {
	for name, read := range readers {
		path := newFIFO(t)
		go func() { _ = os.WriteFile(path, []byte("12345678"), 0) }() // a failure shows in what is read
		if got, err := read(t.Context(), path); err != nil || string(got) != "12345678" {
			t.Errorf("%s gave %q and %v", name, got, err)
		}
	}
}

func TestASilentPipeDoesNotOutlastTheContext(t *testing.T) {
	interrupted := errors.New("interrupted")
	for name, read := range readers {
		path := newFIFO(t)
		ctx, cancel := context.WithCancelCause(t.Context())
		opened := make(chan *os.File)
		go func() {
			writer, _ := os.OpenFile(path, os.O_WRONLY, 0) // it returns once the reader has the pipe open
			cancel(interrupted)
			opened <- writer
		}()
		if _, err := read(ctx, path); !errors.Is(err, interrupted) {
			t.Errorf("%s gave %v", name, err)
		}
		_ = (<-opened).Close()
	}
}

func TestAPipeThatNobodyReadsDoesNotOutlastTheContext(t *testing.T) {
	path := newFIFO(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Write(ctx, path, []byte("late")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != "late" { // which also ends the abandoned write
		t.Errorf("the pipe gave %q and %v", got, err)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	folder := t.TempDir()
	large := filepath.Join(folder, "large")
	if err := os.WriteFile(large, make([]byte, limit+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, read := range readers {
		for _, path := range []string{large, folder, filepath.Join(folder, "missing"), "/dev/zero"} {
			if _, err := read(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("%s of %s gave %v", name, path, err)
			}
		}
	}
}

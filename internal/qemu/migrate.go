package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/wait"
)

const migrationPoll = 2 * time.Millisecond

// Contents says what a migration stream holds.
type Contents bool

// The contents.
const (
	Everything  Contents = false
	DevicesOnly Contents = true // RAM is in the file of Memory.File
)

type migrationURI struct {
	URI string `json:"uri"`
}

// beginMigration gives QEMU one end of a pipe, and closes it here. A pipe is the one way
// to a file that every version has: 7.2 lacks "file:", and later ones deprecate "fd:" for files.
func (m *Monitor) beginMigration(ctx context.Context, command string, pipe *os.File, contents Contents) error {
	defer pipe.Close()
	type capability struct {
		Name  string `json:"capability"`
		State bool   `json:"state"`
	}
	err := do(ctx, m, "migrate-set-capabilities", struct {
		Capabilities []capability `json:"capabilities"`
	}{[]capability{{"x-ignore-shared", bool(contents)}, {"events", command == "migrate"}}})
	if err != nil {
		return err
	}
	name, err := m.passFile(ctx, pipe)
	if err != nil {
		return err
	}
	return do(ctx, m, command, migrationURI{"fd:" + name})
}

// Save writes a paused guest's state to out. Afterwards QEMU holds no lock on the disks.
func (m *Monitor) Save(ctx context.Context, out io.Writer, contents Contents) error {
	err := do(ctx, m, "migrate-set-parameters", struct {
		Bandwidth int64 `json:"max-bandwidth"`
	}{1 << 40}) // the default is 128 MiB/s
	if err != nil {
		return err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if err := m.beginMigration(ctx, "migrate", theirs, contents); err != nil {
		return err
	}
	if _, err := io.Copy(out, ours); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	result, err := m.awaitMigration(ctx)
	if err == nil && result.Status != "completed" {
		return fmt.Errorf("QEMU could not save the guest: %s %s", result.Status, result.Error)
	}
	return err
}

// Load reads what Save wrote into a QEMU started with Spec.Incoming, and leaves the
// guest paused. If the state does not fit or is cut short, QEMU exits, and says why in its log.
// If in fails, so does Load, even where QEMU has all that it wants.
func (m *Monitor) Load(ctx context.Context, in io.WriterTo, contents Contents) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var copying sync.WaitGroup
	var inErr error
	copying.Go(func() {
		_, err := in.WriteTo(ours)
		// A pipe that was closed at either end says only that QEMU stopped reading.
		if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
			inErr = err
			giveUp() // QEMU would wait for ever on a pipe that ends before its first byte
		}
		_ = ours.Close()
	})
	err = m.beginMigration(ctx, "migrate-incoming", theirs, contents)
	if err == nil {
		err = poll(ctx, func() (bool, error) {
			status, err := m.Status(ctx)
			return status != InMigrate, err
		})
	}
	_ = ours.Close()
	copying.Wait()
	if inErr != nil {
		return inErr
	}
	return err
}

// CancelSave ends a Save, if one is under way, so that the guest can continue.
func (m *Monitor) CancelSave(ctx context.Context) error {
	if err := do(ctx, m, "migrate_cancel", none{}); err != nil {
		return err
	}
	_, err := m.awaitMigration(ctx)
	return err
}

type migration struct {
	Status string `json:"status"`
	Error  string `json:"error-desc"`
}

func (m *Monitor) awaitMigration(ctx context.Context) (result migration, err error) {
	err = poll(ctx, func() (bool, error) {
		if result, err = call[migration](ctx, m, "query-migrate", none{}); err != nil {
			return false, err
		}
		switch result.Status {
		case "", "none", "completed", "failed", "cancelled":
			status, err := m.Status(ctx)
			return status != FinishMigrate, err
		}
		return false, nil
	})
	return result, err
}

// poll calls done until it reports true or fails. done must fail once ctx has ended.
func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		_ = wait.Sleep(ctx, migrationPoll)
	}
}

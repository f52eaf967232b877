package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cocoon-macos/internal/wait"
)

const storeLock = "store"

const (
	// lockLimit bounds a wait for a holder that runs. It is long, since that may be merging or importing a large disk.
	lockLimit = time.Hour
	bytePoll  = 20 * time.Millisecond
)

// FinishingLock names the lock that a command shares with its finisher. Every verb waits
// for it, and so never meets half of a killed command.
func FinishingLock(name string) string { return "finishing-" + name }

// ErrBusy is TryLock's answer when someone else holds the lock.
var ErrBusy = errors.New("locked by another process")

// Lock is a held exclusive lock. The kernel releases it when its holder dies.
type Lock struct {
	file   *os.File
	isByte bool // see bytelock.go
}

// Lock waits for the lock of this name, such as "vm-NAME". A long wait names the holder, and is bounded.
func (d Dir) Lock(ctx context.Context, name string) (*Lock, error) {
	ctx, stop := d.watchLock(ctx, name)
	defer stop()
	for {
		lock, err := d.acquire(name, func(file *os.File) error { return flockContext(ctx, file, syscall.LOCK_EX) })
		if !errors.Is(err, ErrBusy) {
			return lock, err
		}
		if err := wait.Sleep(ctx, bytePoll); err != nil {
			return nil, err
		}
	}
}

func (d Dir) watchLock(ctx context.Context, name string) (context.Context, func()) {
	return wait.Watch(ctx, lockLimit, func() wait.Obstacle { return d.recentHolder(name) })
}

// TryLock takes the lock of this name, or fails with ErrBusy.
func (d Dir) TryLock(name string) (*Lock, error) {
	return d.acquire(name, func(file *os.File) error { return flock(file, syscall.LOCK_EX|syscall.LOCK_NB) })
}

// Held reports whether anyone holds the lock of this name.
func (d Dir) Held(name string) bool { return d.fileHeld(name) || d.byteHeld(name) }

func (d Dir) fileHeld(name string) bool {
	file, err := os.Open(filepath.Join(d.Locks(), name))
	if err != nil {
		return false
	}
	defer release(file)
	return errors.Is(flock(file, syscall.LOCK_SH|syscall.LOCK_NB), ErrBusy)
}

// Await returns once whoever holds the lock of this name has let it go.
func (d Dir) Await(ctx context.Context, name string) error {
	if !d.Held(name) {
		return nil
	}
	lock, err := d.Lock(ctx, name)
	if err == nil {
		lock.Unlock()
	}
	return err
}

// acquire fails with ErrBusy if take does, or if someone holds the byte that stands in for the lock's file.
func (d Dir) acquire(name string, take func(*os.File) error) (*Lock, error) {
	lock, err := d.lockFile(name, take)
	switch {
	case IsFull(err) && d.Exists():
		return d.tryLockByte(name)
	case err == nil && d.byteHeld(name):
		lock.Unlock()
		return nil, ErrBusy
	}
	return lock, err
}

func (d Dir) lockFile(name string, take func(*os.File) error) (*Lock, error) {
	for {
		file, err := d.openLock(name)
		if err != nil {
			return nil, err
		}
		if err := take(file); err != nil {
			_ = file.Close()
			return nil, err
		}
		// The last holder unlinks the file, so what was locked may no longer be the lock.
		locked, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if current, err := os.Stat(file.Name()); err == nil && os.SameFile(locked, current) {
			return &Lock{file: file}, nil
		}
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
}

func (d Dir) openLock(name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(d.Locks(), name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot take a lock: %w", err)
	}
	return file, nil
}

// File is the locked file. A child that inherits it keeps the lock if this process dies.
func (l *Lock) File() *os.File { return l.file }

// Unlock releases the lock. Later calls do nothing.
func (l *Lock) Unlock() {
	if l.file == nil {
		return
	}
	if l.isByte {
		unlockBytes(l.file)
		_ = l.file.Close()
	} else {
		_ = os.Remove(l.file.Name())
		release(l.file)
	}
	l.file = nil
}

// Exclusively runs sweep while no lease changes and no record is being written.
func (d Dir) Exclusively(sweep func() error) error { return d.withStore(syscall.LOCK_EX, sweep) }

func (d Dir) shared(step func() error) error { return d.withStore(syscall.LOCK_SH, step) }

func (d Dir) withStore(how int, step func() error) error {
	file, err := d.openLock(storeLock)
	if err != nil {
		return err
	}
	defer release(file)
	ctx, stop := d.watchLock(context.Background(), storeLock)
	err = flockContext(ctx, file, how)
	stop()
	if err != nil {
		return err
	}
	return step()
}

// release unlocks before it closes, since a child between fork and exec shares the descriptor.
func release(file *os.File) {
	_ = flock(file, syscall.LOCK_UN)
	_ = file.Close()
}

func flock(file *os.File, how int) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var result error = syscall.EINTR
	for err == nil && errors.Is(result, syscall.EINTR) {
		err = raw.Control(func(fd uintptr) { result = syscall.Flock(int(fd), how) })
	}
	if errors.Is(result, syscall.EWOULDBLOCK) {
		return ErrBusy
	}
	return errors.Join(err, result)
}

// flockContext returns on cancellation, although flock cannot be interrupted. If the abandoned call
// gets the lock later, it is released at once, since the caller has closed the file.
func flockContext(ctx context.Context, file *os.File, how int) error {
	if err := flock(file, how|syscall.LOCK_NB); !errors.Is(err, ErrBusy) {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- flock(file, how) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

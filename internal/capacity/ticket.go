package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/state"
)

// ticket is a named pipe, whose name says all about it. Only its owner has it open for reading.
// So the kernel tells any writer when the owner has gone, and a byte written to it wakes the owner.
type ticket struct {
	VM
	dir     state.Dir
	number  int64 // the order of arrival, and its time in nanoseconds unless the clock was set back
	granted bool
}

const (
	waitingWord = "waiting"
	grantedWord = "granted"
)

func (t ticket) path() string {
	word := waitingWord
	if t.granted {
		word = grantedWord
	}
	return filepath.Join(t.dir.Queue(), fmt.Sprintf("%d.%s.%d.%s.%s", t.number, word, t.MemoryMiB, t.VMID, t.Name))
}

func parseTicket(dir state.Dir, name string) (ticket, bool) {
	const fieldCount = 5
	fields := strings.SplitN(name, ".", fieldCount)
	if len(fields) < fieldCount {
		return ticket{}, false
	}
	t := ticket{dir: dir, granted: fields[1] == grantedWord, VM: VM{VMID: fields[3], Name: fields[4]}}
	// A field that is no number makes the names differ.
	t.number, _ = strconv.ParseInt(fields[0], 10, 64)
	t.MemoryMiB, _ = strconv.ParseInt(fields[2], 10, 64)
	return t, filepath.Base(t.path()) == name
}

// readTickets lists the tickets in order of arrival, dead ones too.
func readTickets(dir state.Dir) ([]ticket, error) {
	names, err := state.Names(dir.Queue())
	var tickets []ticket
	for _, name := range names {
		if t, ok := parseTicket(dir, name); ok {
			tickets = append(tickets, t)
		}
	}
	slices.SortFunc(tickets, func(a, b ticket) int { return cmp.Compare(a.number, b.number) })
	return tickets, err
}

// issueTicket makes a ticket behind all others, and returns its owner's end. The caller holds the queue's lock.
func issueTicket(dir state.Dir, vm VM, granted bool) (ticket, *os.File, error) {
	t := ticket{VM: vm, dir: dir, number: time.Now().UnixNano(), granted: granted}
	earlier, err := readTickets(dir)
	if err != nil {
		return t, nil, err
	}
	if len(earlier) > 0 {
		t.number = max(t.number, earlier[len(earlier)-1].number+1)
	}
	if err := os.MkdirAll(dir.Queue(), 0o700); err != nil {
		return t, nil, err
	}
	if err := syscall.Mkfifo(t.path(), 0o600); err != nil {
		return t, nil, &fs.PathError{Op: "mkfifo", Path: t.path(), Err: err}
	}
	// It is open for writing too, so that a read waits for a byte and never meets an end.
	pipe, err := os.OpenFile(t.path(), os.O_RDWR, 0)
	return t, pipe, err
}

func (t ticket) asGranted() ticket {
	t.granted = true
	return t
}

// remove removes the ticket under either name. The order leaves none, even if it is being granted.
func (t ticket) remove() {
	_ = os.Remove(t.path())
	_ = os.Remove(t.asGranted().path())
}

func (t ticket) openToWrite() (*os.File, error) {
	return os.OpenFile(t.path(), os.O_WRONLY|syscall.O_NONBLOCK, 0)
}

func isGone(err error) bool { return errors.Is(err, syscall.ENXIO) || errors.Is(err, fs.ErrNotExist) }

// hasOwner reports whether the ticket's owner lives. In doubt it does.
func (t ticket) hasOwner() bool {
	pipe, err := t.openToWrite()
	if err != nil {
		return !isGone(err)
	}
	_ = pipe.Close()
	return true
}

// successorLocks are held by whatever carries a killed start on: its finisher, and then its supervisor.
func (t ticket) successorLocks() []string {
	return []string{state.FinishingLock(t.Name), state.MachineLock(t.Name)}
}

// counts reports whether the ticket may still lead to a QEMU.
func (t ticket) counts() bool {
	return t.hasOwner() || t.granted && slices.ContainsFunc(t.successorLocks(), t.dir.Held)
}

// ring wakes a waiting owner, who then takes the queue's lock and looks. It is called under that lock
// before a change, so that no kill can come between a change and its announcement.
func (t ticket) ring() {
	if t.granted {
		return
	}
	// Package os would wait on a full pipe, whose owner has been rung often enough.
	fd, err := syscall.Open(t.path(), syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err == nil {
		_, _ = syscall.Write(fd, []byte{0})
		_ = syscall.Close(fd)
	}
}

// awaitEnd returns once the ticket may have stopped counting.
func (t ticket) awaitEnd(ctx context.Context) error {
	pipe, err := t.openToWrite()
	if isGone(err) {
		return t.awaitSuccessors(ctx)
	}
	if err != nil {
		return err
	}
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	// A pipe that has lost its reader has an error condition, which wakes a goroutine that waits to read.
	_ = raw.Read(func(fd uintptr) bool { // it fails only for that condition, or at the end of ctx
		events := []unix.PollFd{{Fd: int32(fd)}}
		_, err := unix.Poll(events, 0)
		return err != nil || events[0].Revents != 0
	})
	return nil
}

func (t ticket) awaitSuccessors(ctx context.Context) error {
	if _, err := os.Lstat(t.path()); err != nil || !t.granted {
		return nil
	}
	for _, lock := range t.successorLocks() {
		if err := t.dir.Await(ctx, lock); err != nil {
			return err
		}
	}
	return nil
}

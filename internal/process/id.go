package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"cocoon-macos/internal/wait"
)

// ID identifies one process, even after it has ended. A pid alone may be reused, and so may a
// start time after the host reboots.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // clock ticks since boot
	Boot  string `json:"boot"`
}

var bootID = sync.OnceValues(func() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
})

// Identify returns the ID of the process that has pid now.
func Identify(pid int) (ID, error) {
	id, _, err := readStat(pid)
	return id, err
}

// Alive reports whether the process still runs.
func (id ID) Alive() bool {
	if id.PID <= 0 {
		return false
	}
	now, state, err := readStat(id.PID)
	return err == nil && now == id && state != ended
}

// Stopped reports whether a signal such as SIGSTOP has stopped the process.
func (id ID) Stopped() bool {
	now, state, err := readStat(id.PID)
	return err == nil && now == id && state == stopped
}

type runState int

const (
	running runState = iota
	stopped
	ended
)

// The fields of /proc/PID/stat, counted from after the command's name, which may hold any character.
const (
	stateField      = 0
	userTimeField   = 11
	systemTimeField = 12
	threadsField    = 17
	startField      = 19
)

func statFields(pid int) ([]string, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return nil, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startField {
		return nil, fmt.Errorf("the status of process %d is incomplete", pid)
	}
	return fields, nil
}

func readStat(pid int) (id ID, state runState, err error) {
	boot, err := bootID()
	if err != nil {
		return ID{}, ended, err
	}
	fields, err := statFields(pid)
	if err != nil {
		return ID{}, ended, err
	}
	start, err := strconv.ParseUint(fields[startField], 10, 64)
	switch letter := fields[stateField]; {
	case letter == "X", letter == "Z" && fields[threadsField] == "1": // a zombie's other threads may still hold its files and their locks
		state = ended
	case letter == "T":
		state = stopped
	}
	return ID{PID: pid, Start: start, Boot: boot}, state, err
}

const killLimit = 5 * time.Minute

// WaitOrKill waits for the process to end, and kills it if that takes longer than grace.
func (id ID) WaitOrKill(ctx context.Context, grace time.Duration) error {
	graceful, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	err := id.Wait(graceful)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if err := id.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	// A process in the middle of I/O on a disk that hangs outlasts even that.
	ctx, stop := wait.Watch(ctx, killLimit, func() wait.Obstacle { return wait.Obstacle{What: id.Describe() + " to end after SIGKILL"} })
	defer stop()
	return id.Wait(ctx)
}

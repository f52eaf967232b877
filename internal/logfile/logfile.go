// Package logfile caps logs that other processes append to, and reads what is kept of them.
//
// A log is cut by freeing the disk blocks at its start. The file keeps its length and every byte its offset,
// so the writer need not know of the cut, and no line is lost or repeated around it.
package logfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/wait"
)

const (
	// Kept is how much of a log's end is kept.
	Kept = 4 * size.MiB
	// Limit is the disk space past which a log is cut.
	Limit = Kept + size.MiB

	// Logs are checked often while they grow, and seldom otherwise, so that an idle VM's supervisor stays asleep.
	busyInterval = time.Second
	idleInterval = 10 * time.Second
)

// Append opens a log for its writer, and makes it if need be.
func Append(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Cap keeps the logs within Limit until ctx ends. It warns of the first failure only.
func Cap(ctx context.Context, paths ...string) {
	warned := false
	interval := busyInterval
	var lastLength int64
	for ended := false; !ended; {
		ended = wait.Sleep(ctx, interval) != nil
		length := totalLength(paths)
		interval = min(2*interval, idleInterval)
		if length != lastLength {
			interval = busyInterval
		}
		lastLength = length
		if err := Cut(paths...); err != nil && !warned {
			event.Warnf(ctx, "cannot cap a log: %v", err)
			warned = true
		}
	}
}

func totalLength(paths []string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// Cut frees all but the end of each log that is past Limit. Any process may call it at any time.
func Cut(paths ...string) error {
	var failures []error
	for _, path := range paths {
		if err := cut(path); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func cut(path string) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if stat.Size <= Limit || stat.Blocks*512 <= Limit {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return CutOpen(file) // a new start may have replaced the file meanwhile
}

// CutOpen frees all but the end of a log that is open for writing.
func CutOpen(file *os.File) error {
	start, err := keptFrom(file)
	if err != nil || start == 0 {
		return err
	}
	if err := freeStart(file, start); err != nil {
		return &fs.PathError{Op: "cut", Path: file.Name(), Err: err}
	}
	return nil
}

// keptFrom returns the offset from which a log is sure to be whole.
func keptFrom(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return max(0, info.Size()-Kept), nil
}

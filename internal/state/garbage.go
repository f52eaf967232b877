package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Garbage is a file or folder that a sweep removed, or would remove.
type Garbage struct {
	Path string `json:"path" jsonschema:"the file or folder on the host"`
	Size int64  `json:"size" jsonschema:"its bytes on disk"`
}

// Discard measures path and, unless dryRun is set, removes it.
func Discard(path string, dryRun bool) (Garbage, error) {
	garbage := Garbage{Path: path, Size: DiskUsage(path)}
	if dryRun {
		return garbage, nil
	}
	return garbage, os.RemoveAll(path)
}

// DiskUsage returns the room that a file or a tree takes on disk; 0 if it is gone.
func DiskUsage(path string) int64 {
	var total int64
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); ok {
				total += stat.Blocks * 512
			}
		}
		return nil
	})
	return total
}

// SweepTemporary removes what killed commands leave: dead leases with their scratch
// folders and external files, unfinished writes, and lock files.
func (d Dir) SweepTemporary(dryRun bool) ([]Garbage, error) {
	var swept []Garbage
	err := d.Exclusively(func() error {
		_, leftovers, err := d.readLeases()
		if err != nil {
			return err
		}
		machines, err := Names(d.Machines())
		if err != nil {
			return err
		}
		folders := append(d.Folders(), d.root, d.BuildCache())
		for _, name := range machines {
			folders = append(folders, string(d.Machine(name)))
		}
		downloads, err := Names(d.Downloads())
		if err != nil {
			return err
		}
		for _, key := range downloads {
			folders = append(folders, string(d.Download(key)))
		}
		for _, folder := range folders {
			entries, _ := os.ReadDir(folder) // a VM's folder may go at any time
			for _, entry := range entries {
				if strings.HasPrefix(entry.Name(), tempPrefix) {
					leftovers = append(leftovers, filepath.Join(folder, entry.Name()))
				}
			}
		}
		for _, path := range leftovers {
			garbage, failure := Discard(path, dryRun)
			swept = append(swept, garbage)
			err = errors.Join(err, failure)
		}
		return err
	})
	if err != nil || dryRun {
		return swept, err
	}
	return swept, d.removeUnusedLocks()
}

// removeUnusedLocks takes each lock that is free, since Unlock removes its file.
func (d Dir) removeUnusedLocks() error {
	locks, err := Names(d.Locks())
	for _, name := range locks {
		if name == storeLock {
			continue
		}
		if lock, err := d.TryLock(name); err == nil {
			lock.Unlock()
		}
	}
	return err
}

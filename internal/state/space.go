package state

import (
	"fmt"
	"math"
	"syscall"
)

// FreeSpace returns the bytes that can still be written to the file system of path.
// One that does not count its blocks has no limit.
func FreeSpace(path string) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(path, &disk); err != nil {
		return 0, fmt.Errorf("cannot tell the free space in %s: %w", path, err)
	}
	if disk.Blocks == 0 {
		return math.MaxInt64, nil
	}
	return int64(disk.Bavail * uint64(disk.Bsize)), nil
}

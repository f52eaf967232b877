package guest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"cocoon-macos/internal/wait"
)

const diskInfoTimeout = 2 * time.Minute

// sameSize is the error code with which diskutil refuses to resize a container that already fills its disk.
const sameSize = "-69743"

// physicalStore matches the line of `diskutil info` that names the partition under a volume, and that partition's disk.
var physicalStore = regexp.MustCompile(`(?m)^\s*APFS Physical Store:\s+((disk\d+)s\d+)\s*$`)

// GrowSystemVolume makes the APFS container of the guest's system volume fill its disk.
// It reports whether there was room to grow into.
func (c *Client) GrowSystemVolume(ctx context.Context) (grew bool, err error) {
	defer noticeIfSlow(ctx, "grow its system volume, which can take minutes")()
	var info replyBuffer
	err = wait.Within(ctx, diskInfoTimeout, "diskutil did not answer", func(ctx context.Context) error {
		return c.runTask(ctx, task{script: "exec diskutil info /", stdout: &info})
	})
	if err != nil {
		return false, fmt.Errorf("cannot find the guest's system disk: %w", err)
	}
	partition, disk, err := systemPartition(info.String())
	if err != nil {
		return false, err
	}
	// The backup partition table is still where the disk used to end. A repair moves it, after asking.
	repair := task{script: `echo y | diskutil repairDisk "$1" >&2`, args: []string{disk}, sudo: true}
	if err := c.runTask(ctx, repair); err != nil {
		return false, fmt.Errorf("cannot extend the partition table of %s: %w", disk, err)
	}
	// A size of 0 means all the room that follows the partition.
	resize := task{script: `exec diskutil apfs resizeContainer "$1" 0 >&2`, args: []string{partition}, sudo: true}
	err = c.runTask(ctx, resize)
	switch {
	case err == nil:
		return true, nil
	case strings.Contains(err.Error(), sameSize):
		return false, nil
	}
	return false, fmt.Errorf("cannot grow the APFS container on %s: %w", partition, err)
}

// systemPartition reads the output of `diskutil info /`. macOS numbers disks in the order
// in which they answer, so the system is not always on disk0.
func systemPartition(info string) (partition, disk string, err error) {
	match := physicalStore.FindStringSubmatch(info)
	if match == nil {
		return "", "", errors.New("the guest's system volume is not in an APFS container: diskutil names no physical store for it")
	}
	return match[1], match[2], nil
}

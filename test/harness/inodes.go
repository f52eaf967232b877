package harness

import (
	"fmt"
	"strings"
	"testing"
)

// LimitInodes sets how many files a SmallDisk can hold.
func LimitInodes(tb testing.TB, disk string, count int) {
	tb.Helper()
	keeper, folder, _ := strings.Cut(strings.TrimPrefix(disk, "/proc/"), "/root")
	Tool(tb, "nsenter", "--target", keeper, "--user", "--mount", "--preserve-credentials",
		"mount", "--options-mode", "ignore", "-o", fmt.Sprintf("remount,nr_inodes=%d", count), folder)
}

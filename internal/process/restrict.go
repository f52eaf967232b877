package process

import (
	"os"
	"path/filepath"
)

// RestrictSelf is the first step of a helper that reads what a guest sends. From then on
// it cannot run a program, enter a namespace, or reach into another process.
func RestrictSelf() error {
	// It was run as /proc/self/exe, and would be listed as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	return restrictCalls()
}

package state

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/wait"
)

// Holder describes the lock of this name and whoever holds it. Of several holders it names a stopped one.
func (d Dir) Holder(name string) wait.Obstacle {
	lock := fmt.Sprintf("the lock %q", name)
	if vm, ok := strings.CutPrefix(name, MachineLock("")); ok {
		lock = fmt.Sprintf("the lock of vm %q", vm)
	}
	holders := process.Locking(filepath.Join(d.Locks(), name))
	if len(holders) == 0 { // as when it is in another pid namespace
		return wait.Obstacle{What: lock + ", held by another process"}
	}
	stopped := slices.IndexFunc(holders, process.ID.Stopped)
	return wait.Obstacle{What: lock + ", held by " + holders[max(0, stopped)].Describe(), Stopped: stopped >= 0}
}

package state

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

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

// recentHolders lets a process's waiters share one search, which reads the descriptors of every process on the host.
// A server may have hundreds of them.
var recentHolders struct {
	sync.Mutex
	byPath map[string]wait.Obstacle
	until  time.Time
}

// recentHolder is Holder, at most about a second ago.
func (d Dir) recentHolder(name string) wait.Obstacle {
	const lifetime = 900 * time.Millisecond // a lone waiter looks once a second, and so always anew
	recent := &recentHolders
	recent.Lock()
	defer recent.Unlock()
	if time.Now().After(recent.until) {
		recent.byPath = map[string]wait.Obstacle{}
	}
	path := filepath.Join(d.Locks(), name)
	holder, known := recent.byPath[path]
	if !known {
		holder = d.Holder(name)
		if len(recent.byPath) == 0 {
			recent.until = time.Now().Add(lifetime)
		}
		recent.byPath[path] = holder
	}
	return holder
}

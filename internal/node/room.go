//go:build linux

package node

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"cocoon-macos/internal/size"
)

// room counts the slots and memory that VMs take. The scheduler counts too, but it goes
// by requests, and misses pods that name their node or were deleted by force.
type room struct {
	slots, memoryMiB int64

	mu    sync.Mutex
	taken map[types.UID]int64 // MiB
}

func newRoom(allocatable corev1.ResourceList) *room {
	return &room{slots: allocatable.Pods().Value(), memoryMiB: allocatable.Memory().Value() / size.MiB, taken: map[types.UID]int64{}}
}

// claim takes room for a pod's VM, or says what is lacking.
func (r *room) claim(uid types.UID, memoryMiB int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	slots, free := r.slots, r.memoryMiB
	for other, taken := range r.taken {
		if other != uid {
			slots, free = slots-1, free-taken
		}
	}
	switch {
	case slots < 1:
		return fmt.Errorf("all %d slots of the node are taken", r.slots)
	case free < memoryMiB:
		return fmt.Errorf("the VM needs %s of memory and the node has %s left; request as much as the VM gets, so that the scheduler counts it",
			size.Format(memoryMiB*size.MiB), size.Format(max(free, 0)*size.MiB))
	}
	r.taken[uid] = memoryMiB
	return nil
}

// occupy counts a VM that exists already, whether or not it fits.
func (r *room) occupy(uid types.UID, memoryMiB int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken[uid] = memoryMiB
}

func (r *room) release(uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.taken, uid)
}

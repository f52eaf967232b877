package capacity

import "sync"

// Pool is one process's own share of the host, as a node has for its pods. Its VMs also need their places on the host.
// It keeps one reservation for each owner, and is safe for concurrent use.
type Pool struct {
	limits Limits

	mu       sync.Mutex
	reserved places // by owner
}

// NewPool returns a pool with no reservations.
func NewPool(limits Limits) *Pool { return &Pool{limits: limits, reserved: places{}} }

// Reserve counts a VM, in place of the owner's earlier reservation.
// If it does not fit, Reserve changes nothing and returns a ShortageError.
func (p *Pool) Reserve(owner string, memoryMiB int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.limits.admit(p.reserved, owner, memoryMiB); err != nil {
		return err
	}
	p.reserved[owner] = memoryMiB
	return nil
}

// Adopt counts a VM that exists already, whether or not it fits.
func (p *Pool) Adopt(owner string, memoryMiB int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserved[owner] = memoryMiB
}

// Release frees the owner's reservation, if it has one.
func (p *Pool) Release(owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reserved, owner)
}

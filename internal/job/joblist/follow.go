package joblist

import "syscall"

// FollowVM is Detach for a caller that keeps the entry. The job is then alive while this process is, or its VM runs.
// Only one process may keep an entry. It reports whether the job is listed.
func (e *Entry) FollowVM() (listed bool) {
	e.update(func(r *record) { r.FollowsVM = true })
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file == nil {
		return false
	}
	// A resumed entry has no lock yet. Readers hold it only for an instant.
	_ = syscall.Flock(int(e.file.Fd()), syscall.LOCK_EX)
	return true
}

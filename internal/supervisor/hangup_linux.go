package supervisor

import "golang.org/x/sys/unix"

// hungUp reports whether a socket's peer has stopped sending, even if some of its data is unread.
func hungUp(fd uintptr) bool {
	events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	ready, _ := unix.Poll(events, 0)
	return ready > 0
}

package usernet

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// isOnHost asks the kernel whether a packet for addr would stay on this host. That is true of an
// address which was added a moment ago too. If the kernel does not say, the answer is yes.
func isOnHost(addr netip.Addr) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) {
		return false
	}
	return err != nil || len(routes) == 0 || routes[0].Type != unix.RTN_UNICAST
}

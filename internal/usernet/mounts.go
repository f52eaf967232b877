package usernet

import (
	"context"
	"net"

	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/state"
)

// Connections to mounts have limits of their own, so that the guest's other traffic cannot starve them.
const (
	maxMountConnections = 16 * mount.Max
	maxMountWideBuffers = 2 * mount.Max // both directions of one connection to each
)

// relayToMount connects the guest to the server of one of its mounts. Nothing leaves the VM that way, so no rule applies.
func (n *Network) relayToMount(ctx context.Context, request *tcp.ForwarderRequest, number mount.Number) {
	const withReset = true
	if !n.mountConnections.take() {
		request.Complete(withReset)
		return
	}
	defer n.mountConnections.release()
	// This process runs in the VM's folder, where only a mount that the VM has now has a socket.
	server, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: string(state.MountSocket(uint8(number)))})
	if err != nil {
		request.Complete(withReset)
		return
	}
	defer server.Close()
	if guest, ok := accept(request); ok {
		n.relay(ctx, guest, server, n.mountBuffers)
	}
}

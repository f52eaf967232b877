package supervisor

import (
	"context"
	"os"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
)

// Leftovers lists the files in a VM's folder that are of use only while QEMU runs.
func Leftovers(folder state.Machine) (paths []string) {
	for _, file := range []state.MachineFile{
		state.BootDisk, state.Paused, state.Mounted,
		state.CommandSocket, state.EventSocket, state.VNCSocket, state.LinkSocket, state.NetworkSocket, state.SupervisorSocket,
	} {
		if _, err := os.Lstat(folder.Path(file)); err == nil {
			paths = append(paths, folder.Path(file))
		}
	}
	return append(paths, folder.MountSockets()...)
}

// CleanUp removes the leftovers of a QEMU that has ended, and sets the VM's link down.
func CleanUp(ctx context.Context, folder state.Machine, net network.Attachment) {
	for _, path := range Leftovers(folder) {
		_ = os.Remove(path)
	}
	if net.Tap == "" {
		return
	}
	if err := net.SetLinkDown(); err != nil {
		event.Warnf(ctx, "cannot set the VM's link down: %v", err)
	}
}

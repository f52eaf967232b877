package mount

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"runtime/debug"

	"cocoon-macos/internal/nfs"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/size"
)

// Command is the hidden command of the cocoon-macos binary that calls Main.
const Command = "serve-folder"

// The descriptors that Main inherits.
const (
	folderFD = 3 + iota
	socketFD // listening
	qemuFD   // from process.ID.Open
	firstUnusedFD
)

// Files are what a server needs, opened by its parent. It needs no right to any path.
type Files struct{ Folder, Socket, QEMU *os.File }

// Inherited returns the files in the order of their descriptors.
func (f Files) Inherited() []*os.File { return []*os.File{f.Folder, f.Socket, f.QEMU} }

// Terms tell a server how to serve its folder.
type Terms struct {
	ID       string // the same for each server of one mount, so that the guest's open files outlive a restart
	Number   Number
	ReadOnly bool
}

// memoryTarget makes the collector work harder, rather than let garbage pile up.
const memoryTarget = 72 * size.MiB

// Main is the server of one mount. It reads its Terms from standard input, and returns nil when QEMU has ended.
func Main(ctx context.Context) error {
	process.DropInherited(firstUnusedFD)
	if err := process.RestrictSelf(); err != nil {
		return err
	}
	debug.SetMemoryLimit(memoryTarget)

	var terms Terms
	if err := json.NewDecoder(os.Stdin).Decode(&terms); err != nil {
		return fmt.Errorf("this command is run by a VM's supervisor, which sends it a folder: %w", err)
	}
	root, err := os.OpenRoot(descriptorPath(folderFD))
	if err != nil {
		return err
	}
	defer root.Close()
	listener, err := net.FileListener(os.NewFile(socketFD, "socket"))
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		process.AwaitEnd(os.NewFile(qemuFD, "qemu"))
		stop()
	}()
	share := nfs.Share{Root: root, ID: terms.ID, Name: terms.Number.Export(), ReadOnly: terms.ReadOnly}
	if err := nfs.Serve(serving, listener, share); err != nil {
		return err
	}
	return context.Cause(ctx)
}
